name: lookup
devices:
  - name: store
    type: queue

  - name: customer
    type: http-send
    method: GET
    url: https://crm.example.com/customers/{{ .customer_id }}
    on_reply:
      - {status: 404, then: pass, value: '{tier: "standard"}'}
    into: body.customer

  - name: erp
    type: http-send
    url: https://erp.example.com/orders
    body: '{order: ., api_key: "${secret:ERP_KEY}"}'
    on_reply:
      - {status: 409, then: pass}   # the ERP has it already
    reply_headers: [Location]
