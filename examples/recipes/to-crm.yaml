name: to-crm
devices:
  - {name: store, type: queue}
  - {name: send, type: http-send, url: "https://crm.example.com/orders"}
