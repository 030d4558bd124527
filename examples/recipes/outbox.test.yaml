tests:
  - name: the payload goes to the order's message group
    input: {json: {id: 7, order_id: A-123, payload: {event: paid, cents: 9007199254740993}}}
    expect:
      outcome: processed
      sent:
        publish:
          - target: order-events.fifo
            headers: {MessageGroupId: A-123}
            json: {event: paid, cents: 9007199254740993}
