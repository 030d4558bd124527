name: synchronous
devices:
  - name: first
    type: queue
    mode: synchronous
    on_error: hold
    quota: {messages: 10}
    expire_after: 1h
  - {name: early, type: wait}
  - {name: second, type: queue, mode: synchronous}
  - {name: late, type: wait}
