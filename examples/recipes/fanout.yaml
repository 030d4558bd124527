name: fanout
devices:
  - name: store
    type: queue

  - name: copy
    type: branch
    routes: [{to: to-erp/store}, {to: to-crm/store}, {to: to-warehouse/store}]
