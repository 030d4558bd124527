name: archive
description: Has a paused queue, with binary data, typed metadata and a body in pieces.
devices:
  - {name: store, type: queue, mode: batch}
  - name: vault
    type: http-send
    url: ${PARTNER}/archive/vault
    headers: {X-Message: '{{ {id: $id, key: $key, meta: $meta} | tojson }}'}
