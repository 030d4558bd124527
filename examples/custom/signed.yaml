name: signed
description: Signs what the API enqueues, and logs the signature.
devices:
  - name: store
    type: queue
  - name: sign
    type: sign
    key: ${secret:SIGNING_KEY}
  - name: show
    type: log
    message: signed as {{ $meta.signature }}
    server: true
