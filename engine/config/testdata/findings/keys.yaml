Name: keys
version: 2
devices:
  - name: inbound
    type: listen
    qeueu: orders
    timeout: 5s
  - name: store
    type: Queue
    emptySleep: 1s
    cache: 1MB
    cache: 2MB
    batch: {size: 5}
    retry: {attempts: 2}
  - name: erp
    type: send
    colour: blue
  - name: typo
    type: sned
    url: http://a
  - name: odd
    type: teleport
  - type: shape
    jq: .
  - name: untyped
    jq: .
  - name: cased
    Type: shape
  - <<: 5
    name: merged
    type:
