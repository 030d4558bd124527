name: accounts
description: Has keys that contain the password of reminders.
devices:
  - name: store
    type: queue
    concurrency: 8
    order_by: .customer
    on_error: hold
    fields: {customer: .customer}
    dedup: {key: .transfer, window: 36500d}
  - name: erp
    type: http-send
    url: ${PARTNER}/accounts/{{ .customer }}/erp
    headers: {X-Message: '{{ {id: $id, key: $key, meta: $meta} | tojson }}'}
