name: to-warehouse
devices:
  - {name: store, type: queue}
  - {name: send, type: http-send, url: "https://warehouse.example.com/orders"}
