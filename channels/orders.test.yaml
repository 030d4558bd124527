env: {ERP_URL: "http://erp"}
tests:
  - name: a paid order goes to the ERP, and then to the warehouse
    input: &paid
      json:
        order_id: A-1
        status: paid
        customer: {id: C-7, name: Corner Shop, city: Lyon}
        items:
          - {sku: mug, quantity: 2, price_cents: 850}
          - {sku: tray, quantity: 1, price_cents: 1900}
    expect:
      outcome: processed
      fields: {order_id: A-1, customer: Corner Shop}
      sent:
        erp:
          - target: POST http://erp/orders/A-1
            json: &shaped
              id: A-1
              account: C-7
              ship_to: Lyon
              lines: [{sku: mug, quantity: 2}, {sku: tray, quantity: 1}]
              total_cents: 3600
        warehouse:
          - {headers: {order_id: A-1}, json: *shaped}

  - name: an unpaid order goes nowhere
    input: {json: {order_id: A-2, status: pending}}
    expect:
      outcome: filtered
      reason: "not paid: the order is pending"
      sent: {erp: [], warehouse: []}

  - name: a failure of the ERP is tried again
    input: *paid
    replies:
      erp: [{status: 500}, {status: 201}]
    expect:
      outcome: processed
      sent:
        erp: [{json: *shaped}, {json: *shaped}]
        warehouse: [{json: *shaped}]

  - name: an order that the ERP rejects is not shipped
    input: *paid
    replies:
      erp: {status: 422, body: unknown account}
    expect:
      outcome: errored
      reason: "422"
      sent: {warehouse: []}

  - name: an order waits while the ERP is down
    input: *paid
    replies:
      erp: {outage: connection refused}
    expect:
      outcome: queued
      sent: {warehouse: []}
