name: restock
description: Unopened items go back on the shelf. A branch in returns feeds it.
devices:
  - name: store
    type: queue
    fields: {return_id: .return_id, sku: .sku}

  - name: shelf-list
    type: file-write
    path: ${OUT_DIR:-out}/restock.jsonl
    append: true
