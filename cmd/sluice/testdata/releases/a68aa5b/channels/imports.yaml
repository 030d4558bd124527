name: imports
description: Takes the export file, and erases the bodies that it has sent.
devices:
  - {name: store, type: queue, delete_body_on: [processed]}
  - name: vault
    type: http-send
    url: ${PARTNER}/imports/vault
    headers: {X-Message: '{{ {id: $id, key: $key, meta: $meta} | tojson }}'}
