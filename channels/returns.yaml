name: returns
description: A returned parcel is split into its items, and each is refunded, restocked or neither.
devices:
  - name: inbound
    type: sqs-listen
    queue: ${RETURNS_QUEUE:-returns}
    endpoint: ${SQS_ENDPOINT:-http://127.0.0.1:9324}   # leave this line out for AWS

  - name: parcels
    type: queue
    fields: {return_id: .return_id}

  - name: unpack
    type: split
    items: '[.items[] + {return_id, account}]'

  - name: items
    type: queue
    fields: {return_id: .return_id, sku: .sku, condition: .condition}

  - name: inspection   # the other items pass the damaged ones
    type: delay
    when: .condition == "damaged"
    for: 1m

  - name: sort   # an unopened item takes both routes
    type: branch
    routes:
      - {when: .condition != "used", to: refunds/store}
      - {when: .condition == "unopened", to: restock/store}
    otherwise: filtered
