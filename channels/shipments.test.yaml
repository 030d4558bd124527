tests:
  - name: a shipment goes on its city's pick list
    input:
      json: &shipment {id: A-1, ship_to: Lyon, lines: [{sku: mug, quantity: 2}]}
      meta: {order_id: A-1}
    expect:
      outcome: processed
      fields: {order_id: A-1, city: Lyon}
      sent:
        pick-list: [{target: out/pick-lists/Lyon.jsonl, json: *shipment}]
