name: values
description: [a, b]
devices:
  - name: store
    type: queue
    mode: Regular
    empty_sleep: 5
    cache: 5 parsecs
    batch: 100
    fields: [.id]
  - name: all
    type: mixed
    text:
      a: b
    flag: yes
    count: 1.5
    port: 70000
    ratio: .nan
    wait: -1s
    size: 99999999TB
    states: [processed, lost, ~]
    labels: {a: }
    routes:
      - {weight: 2}
      - {when: .a, weight: 0}
      - .b
  - name: erp
    type: send
    url: ""
    method: PATCH
  - just-a-name
  -
