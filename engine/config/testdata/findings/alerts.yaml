name: c
devices:
  - name: store
    type: queue
    alerts:
      - {when: dept, above: 10}
      - {when: depth, above: 10m}
      - {when: depth, above: 5}
      - {when: oldest_waiting}
      - {when: error_rate, above: 5, over: 2h}
      - {when: nothing_received, above: 1h}
      - {when: nothing_processed, window: {cron: "0 25 * * *", for: 1h}}
      - {when: open_errors, name: a b, over: 5m}
    notify:
      - {webhook: example.com/hunter2}
      - {slack: "https://example.com/hunter2", email: ops@example.com}
      - {email: "ops@example.com\r\nBcc: other@example.com"}
      - {queue: inbox}
      - {queue: ops/inbox}
      - {queue: ops/inbox}
      - {}
