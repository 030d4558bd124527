name: queue
devices:
  - name: ranges
    type: queue
    concurrency: 1025
    on_error: halt
    batch: {linger: 1s}
    retention: 0
    delete_body_on: [queued]
    quota: {messages: -1}
    expire_after: 0s
    dedup: {window: 0}
    disabled: sometimes
  - name: shapes
    type: queue
    mode: bach
    concurrency: 0
    batch: {linger: 1s}
    retention: [30d]
    disabled: {cron: "@daily", for: 1h}
  - name: windows
    type: queue
    retention: {processed: 0, queued: 1d, errored: "${CACHE}"}
    throttle:
      - {min_gap: 1s, windw: {cron: "@daily", for: 1h}}
      - {min_gap: 1s, window: {cron: "0 22-6 * * *", for: 0, zone: Berlin}}
      - {min_gap: 2s}
      - {min_gap: 3s}
    disabled:
      - {cron: "0 2 * * 7", for: 1h, zone: Local}
      - {cron: "0 0 30 2 *", for: 1h}
      - {cron: "TZ=UTC", for: 1h}
      - {cron: "@every 5m", for: 1m}
      - {cron: "0 0 2 * * *"}
      - {cron: "${secret:HIDDEN} * * *", for: 1h}
      - {for: 1h}
      - true
