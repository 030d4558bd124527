name: to-erp
devices:
  - {name: store, type: queue}
  - {name: send, type: http-send, url: "https://erp.example.com/orders"}
