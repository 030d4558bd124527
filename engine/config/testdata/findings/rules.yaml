name: my orders
devices:
  - name: store/1
    type: queue
    empty_sleep: 0
    history_max_bytes: 0
    batch: {max_count: 0, max_bytes: 0}
    fields:
      order id: .id
      fine.name: .id
  - name: a-name-that-goes-on-for-more-than-the-sixty-four-characters-allowed
    type: shape
    timeout: 0s
    retry: {attempts: 0, initial: 0s}
  - name: erp
    type: send
    url: ftp://example.com
    method: GET
    headers:
      Accept: text/plain
      Host: example.com
    retry: {initial: 5m}
