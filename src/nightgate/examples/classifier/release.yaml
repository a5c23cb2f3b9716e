version: 1
confidence_level: 0.95

rules:
  - {id: accuracy-floor, metric: accuracy, min: 0.75}
  # Most parcels are on time, so accuracy alone would flatter a model that misses the late ones.
  - {id: recall-floor, metric: recall, min: 0.60}
  - {id: precision-floor, metric: precision, min: 0.60}
  - {id: brier-ceiling, metric: brier, max: 0.20}
  - {id: ranking-floor, metric: roc_auc, min: 0.70}
  # A slice has fewer cases, so its interval is wider.
  - {id: express-floor, metric: accuracy, scope: slice/metadata.service=express, min: 0.70}
