# For two runs: nightgate compare CANDIDATE BASELINE --policy compare.yaml
version: 1
confidence_level: 0.95

rules:
  - {id: intent-better, metric: intent_correct, kind: superiority}
