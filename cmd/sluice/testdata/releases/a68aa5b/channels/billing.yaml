name: billing
description: Puts a secret into its messages, and hands them to two later queues.
devices:
  - {name: store, type: queue}
  - name: sign
    type: transform
    jq: '.api_key = "${secret:BILLING_KEY}"'
    meta: {signed_with: '"${secret:BILLING_KEY}"'}
  - name: erp
    type: http-send
    url: ${PARTNER}/billing/store/erp
    headers: {X-Message: '{{ {id: $id, key: $key, meta: $meta} | tojson }}'}
  - {name: signed, type: queue}
  - {name: wrap, type: codec, encode: base64}
  - {name: encoded, type: queue}
  - name: bank
    type: http-send
    url: ${PARTNER}/billing/encoded/bank
    headers: {X-Message: '{{ {id: $id, key: $key, meta: $meta} | tojson }}'}
