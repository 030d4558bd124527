name: orders
description: Has every state, a held key, a paused key, a retry and a paused source.
devices:
  - name: hook
    type: http-listen
    listen: ${HOOK}
    allow_anonymous: true
    id_header: Idempotency-Key
    query: [shop]
  - name: store
    type: queue
    concurrency: 4
    order_by: .customer
    on_error: hold
    fields: {order: .order}
    dedup: {key: .order, window: 36500d}
  - {name: final-only, type: filter, keep: .draft != true}
  - name: ledger
    type: http-send
    url: ${PARTNER}/orders/{{ .customer }}/ledger
    headers: {X-Message: '{{ {id: $id, key: $key, meta: $meta} | tojson }}'}
  - {name: add-fee, type: transform, jq: .total += 5, meta: {net: .total}}
  - {name: note, type: log, message: 'the total is {{ .total }}'}
  - {name: later, type: delay, for: 36500d, when: .later == true}
  - name: erp
    type: http-send
    url: ${PARTNER}/orders/{{ .customer }}/erp
    headers: {X-Message: '{{ {id: $id, key: $key, meta: $meta} | tojson }}'}
    retry: {attempts: 2, initial: 36500d, max: 36500d}
