version: 1
confidence_level: 0.95

rules:
  - {id: valid-format, metric: format_valid, kind: observed_count, max_failures: 0}
  # A floor passes only when the whole interval is at or above it.
  - {id: intent-floor, metric: intent_correct, min: 0.70}
  - {id: order-id-floor, metric: order_id_correct, min: 0.70}
