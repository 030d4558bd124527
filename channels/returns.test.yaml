tests:
  - name: an unopened item is refunded and restocked, and a damaged one only refunded
    input:
      json:
        return_id: R-1
        account: C-7
        items:
          - {sku: mug, condition: unopened, quantity: 2, price_cents: 850}
          - {sku: tray, condition: damaged, quantity: 1, price_cents: 1900}
    expect:
      outcome: processed
      route: [returns/parcels, returns/items, refunds/store, restock/store]
      sent:
        refunds/statement:
          - json: {return_id: R-1, account: C-7, sku: mug, refund_cents: 1700}
          - json: {return_id: R-1, account: C-7, sku: tray, refund_cents: 1900}
        restock/shelf-list:
          - json: {return_id: R-1, account: C-7, sku: mug, condition: unopened, quantity: 2, price_cents: 850}

  - name: a used item is neither
    queue: items
    input:
      json: {return_id: R-2, account: C-7, sku: mug, condition: used}
    expect:
      outcome: filtered
      reason: no route fits
      route: [returns/items]
