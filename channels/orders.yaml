name: orders
description: Paid orders go to the ERP, and then on to the warehouse.
devices:
  - name: inbound
    type: sqs-listen
    queue: ${ORDERS_QUEUE:-orders.fifo}
    endpoint: ${SQS_ENDPOINT:-http://127.0.0.1:9324}   # leave this line out for AWS

  - name: store
    type: queue
    fields: {order_id: .order_id, customer: .customer.name}

  - name: paid-only
    type: filter
    keep: .status == "paid"
    reason: "not paid: the order is {{ .status }}"

  - name: shape
    type: transform
    jq: |
      {
        id: .order_id,
        account: .customer.id,
        ship_to: .customer.city,
        lines: [.items[] | {sku, quantity}],
        total_cents: ([.items[] | .quantity * .price_cents] | add)
      }

  - name: erp
    type: http-send
    url: ${ERP_URL:-http://127.0.0.1:9090}/orders/{{ .id }}
    retry: {attempts: 3, initial: 500ms, max: 10s}
    timeout: 10s

  - name: warehouse
    type: sqs-send
    queue: ${SHIPMENTS_QUEUE:-shipments}
    endpoint: ${SQS_ENDPOINT:-http://127.0.0.1:9324}
    attributes: {order_id: .id}
