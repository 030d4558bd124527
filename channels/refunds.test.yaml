tests:
  - name: a refund is added to its account's statement
    input:
      json: {return_id: R-1, account: C-7, sku: mug, quantity: 2, price_cents: 850}
    expect:
      outcome: processed
      sent:
        statement:
          - target: out/refunds/C-7.jsonl
            json: {return_id: R-1, account: C-7, sku: mug, refund_cents: 1700}

  - name: an item without a price is an error
    input:
      json: {return_id: R-2, account: C-7, sku: mug, quantity: 2}
    expect:
      outcome: errored
      sent: {statement: []}
