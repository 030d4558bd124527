tests:
  - name: an item goes on the shelf list
    input:
      json: &item {return_id: R-1, sku: mug, quantity: 2}
    expect:
      outcome: processed
      fields: {return_id: R-1, sku: mug}
      sent:
        shelf-list: [{target: out/restock.jsonl, json: *item}]
