name: refunds
description: Each account's refunds are added to its statement. A branch in returns feeds it.
devices:
  - name: store
    type: queue
    fields: {return_id: .return_id, account: .account}

  - name: amount
    type: transform
    jq: '{return_id, account, sku, refund_cents: (.quantity * .price_cents)}'

  - name: statement
    type: file-write
    path: ${OUT_DIR:-out}/refunds/{{ .account }}.jsonl
    append: true
