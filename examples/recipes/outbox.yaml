name: outbox
devices:
  - name: shop
    type: postgres-poll
    url: ${secret:SHOP_URL}
    query: SELECT id, order_id, payload FROM outbox ORDER BY id LIMIT 500
    id: id
    after_store: DELETE FROM outbox WHERE id = ANY($1)

  - name: store
    type: queue
    mode: batch
    order_by: .order_id
    fields: {order_id: .order_id}

  - name: payload
    type: transform
    jq: .payload

  - name: publish
    type: sqs-send
    queue: order-events.fifo
