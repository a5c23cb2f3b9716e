version: 1
project: late-parcels
dataset: data/parcels.jsonl

system:
  name: delay-model
  callable: app:predict

evaluators:
  # The label: over all parcels, over those that were late, and over those predicted to be.
  - {type: predictive_correct, criterion: accuracy, field: late, expected_field: late}
  - {type: predictive_recall, criterion: recall, field: late, expected_field: late, positive: true}
  - {type: predictive_precision, criterion: precision, field: late, expected_field: late, positive: true}
  # The probability: how far it is from what happened, and how well it orders the parcels.
  - {type: predictive_brier, criterion: brier, field: probability, expected_field: late, positive: true}
  - {type: predictive_ranking, criterion: ranking, field: probability, expected_field: late, positive: true}

metrics:
  - {id: roc_auc, type: ranking, criterion: ranking, statistic: roc_auc}

# Every metric is also measured for each service.
slices: [metadata.service]
