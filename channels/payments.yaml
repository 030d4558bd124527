name: payments
description: Each account's payments are booked in order. A rejected one holds that account alone.
devices:
  - name: inbound
    type: sqs-listen
    queue: ${PAYMENTS_QUEUE:-payments.fifo}
    endpoint: ${SQS_ENDPOINT:-http://127.0.0.1:9324}   # leave this line out for AWS

  - name: store
    type: queue
    concurrency: 4
    order_by: .account
    on_error: hold      # until the error is requeued or shelved
    expire_after: 15m   # bounds what piles up behind it; real payments would wait
    fields: {payment_id: .payment_id, account: .account}
    alerts:             # shown in the console; add notify to be told
      - {when: open_errors, clear_after: 5s}

  - name: book
    type: http-send
    url: ${ERP_URL:-http://127.0.0.1:9090}/accounts/{{ .account }}/payments/{{ .payment_id }}
    timeout: 10s
