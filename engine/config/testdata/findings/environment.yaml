name: environment
devices:
  - name: inbound
    type: listen
    queue: ${REGION}-${QUEUE}
    address: ${not a name}
    password: ${secret:UNSET}
  - name: store
    type: queue
    cache: ${CACHE}
    empty_sleep: ${UNCLOSED
    mode: ${secret:GONE}
