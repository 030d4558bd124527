name: orders
description: Paid orders go on to the queue of shipments.
devices:
  - name: inbound
    type: sqs-listen
    queue: orders
    endpoint: ${SQS_ENDPOINT}
  - name: store
    type: queue
    fields: {order_id: .order_id}
  - name: paid-only
    type: filter
    keep: .status == "paid"
    reason: not paid
  - name: warehouse
    type: sqs-send
    queue: shipments
    endpoint: ${SQS_ENDPOINT}
