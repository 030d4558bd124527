name: parcels
description: Has a split, and a hand-over by a branch.
devices:
  - {name: store, type: queue}
  - {name: each-item, type: split, items: .items}
  - {name: items, type: queue}
  - name: warehouse
    type: http-send
    url: ${PARTNER}/parcels/warehouse
    headers: {X-Message: '{{ {id: $id, key: $key, meta: $meta} | tojson }}'}
  - name: sort
    type: branch
    routes: [{when: .insured == true, to: archive/store}]
    otherwise: filtered
