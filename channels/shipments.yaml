name: shipments
description: The warehouse keeps a pick list for each city, and writes it in batches.
devices:
  - name: inbound
    type: sqs-listen
    queue: ${SHIPMENTS_QUEUE:-shipments}
    endpoint: ${SQS_ENDPOINT:-http://127.0.0.1:9324}   # leave this line out for AWS

  - name: store
    type: queue
    mode: batch
    batch: {max_count: 50, linger: 2s}   # a batch that is not full waits this long for more
    fields: {order_id: $meta.order_id, city: .ship_to}

  - name: note
    type: log
    message: "{{ [.lines[].quantity] | add }} items for {{ .ship_to }}"

  - name: pick-list   # one write for each city in the batch
    type: file-write
    path: ${OUT_DIR:-out}/pick-lists/{{ .ship_to }}.jsonl
    append: true
