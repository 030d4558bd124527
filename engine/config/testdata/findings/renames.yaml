name: orders
renamed_from: orders
devices:
  - {name: store, type: queue}
  - {name: inbox, type: queue, renamed_from: store}
  - {name: first, type: queue, renamed_from: old}
  - {name: second, type: queue, renamed_from: old}
  - {name: third, type: queue, renamed_from: sales/store}
