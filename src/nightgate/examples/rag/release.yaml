version: 1
confidence_level: 0.95

rules:
  - {id: retrieval-floor, metric: found_in_top_3, min: 0.80}
  - {id: rank-floor, metric: reciprocal_rank, min: 0.70}
  - {id: answer-floor, metric: states_fact, min: 0.70}
  # A slice has fewer cases, so its interval is wider.
  - {id: loans-floor, metric: found_in_top_3, scope: slice/metadata.topic=loans, min: 0.75}
  - {id: latency-ceiling, metric: latency_p90, max: 2000}
