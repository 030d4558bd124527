name: spelling
devices:
  - name: store
    type: queue
    OnError: hold
    HISTORY-MAX-BYTES: 1MB
    maxCount: 10
    expire: 1d
    concurrency: {{ lanes }}
    throttle:
      - min_gap: 1s
        window: {Cron: '@daily', for: 1h, zoen: UTC}
  - name: erp
    type: send
    url: {{ .url }}
    retries: 3
    attempts: 3
  - {name: flow, type: shape, template: {{ x }}}
  - {name: typo, type: shpae}
