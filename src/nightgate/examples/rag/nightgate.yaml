version: 1
project: library-help
dataset: data/questions.jsonl

system:
  name: library-help
  callable: app:answer
  output_path: result
  artifacts:
    retrieval/v1: retrieval  # where the function returns what it retrieved, best first

evaluators:
  # These compare what was retrieved with the case's `expected.relevant`.
  - {type: hit_rate, criterion: found_in_top_3, k: 3}
  - {type: mrr, criterion: reciprocal_rank, k: 5}
  # The answer must hold the fact in `expected.fact`.
  - {type: contains, criterion: states_fact, field: answer, expected_field: fact}

metrics:
  - {id: latency_p90, type: quantile, quantile: 0.9, source: latency_ms}

# Every metric is also measured for each topic.
slices: [metadata.topic]
