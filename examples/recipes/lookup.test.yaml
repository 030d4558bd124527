tests:
  - name: the order gains its customer
    input: {json: {id: 9007199254740993, customer_id: C-7}}
    replies:
      customer: {json: {tier: gold}}
      erp: {status: 201, headers: {Location: /orders/41}}
    expect:
      outcome: processed
      sent:
        customer: [{target: GET https://crm.example.com/customers/C-7}]
        erp:
          - json:
              order: {id: 9007199254740993, customer_id: C-7, customer: {tier: gold}}
              api_key: "[redacted]"
      message: {meta: {reply_location: /orders/41}}

  - name: an unknown customer gets the default
    input: {json: {id: 2, customer_id: C-8}}
    replies:
      customer: {status: 404, body: no such customer}
      erp: {status: 409}
    expect:
      outcome: processed
      message: {json: {id: 2, customer_id: C-8, customer: {tier: standard}}}
