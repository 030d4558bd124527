env: {SQS_ENDPOINT: "http://127.0.0.1:9324"}
tests:
  - name: a paid order is shipped
    input:
      json: &order {order_id: A-1, status: paid}
    expect:
      outcome: processed
      sent:
        warehouse: [{target: shipments, json: *order}]

  - name: an unpaid order is not
    input:
      json: {order_id: A-2, status: pending}
    expect:
      outcome: filtered
      reason: not paid
      sent: {warehouse: []}
