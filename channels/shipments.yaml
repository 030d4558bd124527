name: shipments
description: The warehouse keeps a pick list for each city.
devices:
  - name: inbound
    type: sqs-listen
    queue: ${SHIPMENTS_QUEUE:-shipments}
    endpoint: ${SQS_ENDPOINT:-http://127.0.0.1:9324}   # leave this line out for AWS

  - name: store
    type: queue
    fields: {order_id: $meta.order_id, city: .ship_to}

  - name: note
    type: log
    message: "{{ [.lines[].quantity] | add }} items for {{ .ship_to }}"

  - name: pick-list
    type: file-write
    path: ${OUT_DIR:-out}/pick-lists/{{ .ship_to }}.jsonl
    append: true
