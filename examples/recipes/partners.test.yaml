tests:
  - name: the order goes to the partner's address, with its account
    input: {json: {id: 1}}
    expect:
      outcome: processed
      sent:
        send:
          - target: POST ${instance.url}/orders
            headers: {Authorization: "[redacted]"}
            json: {account: "${instance.account}", order: {id: 1}}

  - name: an account keeps its leading zeros
    instance: dune
    input: {json: {id: 2}}
    expect:
      sent:
        send: [{json: {account: "0042", order: {id: 2}}}]
