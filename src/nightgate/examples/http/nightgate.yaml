version: 1
project: order-intake
dataset: data/messages.jsonl

system:
  name: order-intake
  http:
    url: http://127.0.0.1:8765/extract
    method: POST
    version: rules-v1  # Answers are reused until this changes, so change it with every deployment.
    output_path: result
    timeout_s: 30

evaluators:
  - type: json_schema
    criterion: format_valid
    field: null  # the whole output
    schema:
      type: object
      properties:
        intent: {enum: [where_is_order, cancel, return, other]}
        order_id: {type: [string, "null"], pattern: "^[0-9]{4}$"}
      required: [intent, order_id]
      additionalProperties: false
  - {type: exact_match, criterion: intent_correct, field: intent}
  - {type: exact_match, criterion: order_id_correct, field: order_id}
