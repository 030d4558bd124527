name: refunds
description: Has a job that is part of the way through requeueing its errors.
devices:
  - {name: store, type: queue}
  - name: erp
    type: http-send
    url: ${PARTNER}/refunds/erp
    headers: {X-Message: '{{ {id: $id, key: $key, meta: $meta} | tojson }}'}
