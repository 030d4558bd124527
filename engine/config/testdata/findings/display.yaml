name: display
devices:
  - name: wrong
    type: queue
    fields: {order_id: .id, state: .state}
    display:
      columns: [received, order, key, key]
      page_size: 1001
  - name: right
    type: queue
    fields: {order_id: .id, state: .state}
    display: {columns: [order_id, state, field.state], page_size: 1000}
