version: 1
confidence_level: 0.95

rules:
  # No case in the suite may break the format.
  - id: valid-format
    metric: format_valid
    kind: observed_count
    max_failures: 0

  # Passes only when the whole interval is at or above the floor. Try 0.90: these 30 cases cannot prove that much.
  - id: team-floor
    metric: team_correct
    min: 0.80
