name: order
devices:
  - {name: first, type: shape, jq: .}
  - {name: inbound, type: listen, queue: a}
  - {name: erp, type: send, url: "http://a"}
  - {name: store, type: queue}
  - {name: store, type: queue}
