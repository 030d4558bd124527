name: secrets
devices:
  - {name: inbound, type: listen, queue: a, password:hunter2}
  - name: store
    type: queue
    cache: ${secret:HIDDEN}
    empty_sleep: postgres://me:hunter4@db/orders
    fields:
      bare: .a == ${secret:HIDDEN}
      other: .a == "${secret:HIDDEN}" and nosuch
  - name: erp
    type: send
    url: ftp://me:hunter5@example.com/?api_key=hunter6&page=1
    headers: Authorization:Bearer hunter7
