name: no-queue
devices:
  - {name: inbound, type: listen, queue: a}
  - {name: erp, type: send, url: "http://a"}
