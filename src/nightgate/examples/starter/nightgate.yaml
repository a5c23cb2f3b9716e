version: 1
project: ticket-routing

# One case a line. CSV, Parquet and .xlsx work too.
dataset: data/tickets.jsonl

system:
  name: ticket-router
  callable: app:route  # module:function. Answers are reused until its code changes.

# Each evaluator judges every output. Its criterion names the metric that results.
evaluators:
  - type: json_schema
    criterion: format_valid
    field: null  # the whole output
    schema:
      type: object
      required: [team]
      properties:
        team: {enum: [billing, account, technical, general]}
  - type: exact_match
    criterion: team_correct
    field: team  # compared with the same field of the case's `expected`
