name: partner-${instance.name}
instances: partners.csv
devices:
  - name: store
    type: queue

  - name: send
    type: http-send
    url: ${instance.url}/orders
    headers:
      Authorization: Bearer ${secret:${instance.key_name}}
    body: '{account: "${instance.account}", order: .}'
    timeout: ${instance.timeout:-30s}
