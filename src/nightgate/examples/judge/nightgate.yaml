version: 1
project: parcel-replies
dataset: data/questions.jsonl
system:
  name: parcel-replies
  callable: app:reply
evaluators:
  - type: rubric_judge
    criterion: covers_facts
    rubric_file: rubric.md
    # A stand-in that matches words, not a model. Start it with `python stand_in_server.py`.
    # For a real judge, set `provider: openai` or `anthropic` and a model, and remove base_url.
    provider: openai_compatible
    base_url: http://127.0.0.1:8799/v1
    model: stand-in
