tests:
  - name: an outage and a refusal do not stop the third copy
    input: {json: {id: 1}}
    replies:
      to-erp/send: {status: 503}
      to-crm/send: {status: 422, body: unknown account}
    expect:
      outcome: errored   # the worst of the three
      reason: unknown account
      route: [fanout/store, to-erp/store, to-crm/store, to-warehouse/store]
      sent:
        to-warehouse/send: [{json: {id: 1}}]
