name: results
devices:
  - name: lab
    type: mllp-listen
    listen: 127.0.0.1:2576

  - name: messages
    type: queue
    fields: {patient: 'hl7("PID-3.1")'}

  - name: each-result
    type: split
    items: |
      [hl7_segments("OBR")[] | . as $order | .OBX | group_by(.["OBX-3.1"], .["OBX-4"])[] | {
        patient: $order.PID["PID-3.1"],
        order: ($order["OBR-3.1"] // error("OBR-3 is empty")),
        test: .[0]["OBX-3.1"],
        sub_id: (.[0]["OBX-4"] // ""),
        value: (map(.["OBX-5"]) | join("\n")),
        unit: .[0]["OBX-6.1"],
        note: ([.[].NTE[]["NTE-3"]] | join("\n")),
        taken: ($order["OBR-7"] | from_hl7_time("America/Chicago"))
      }]

  - name: rows
    type: queue
    mode: batch
    order_by: .patient

  - name: save
    type: postgres
    url: ${secret:RESULTS_URL}
    statement: |
      INSERT INTO results (patient, order_id, test, value, unit, note, taken, sub_id)
      VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
      ON CONFLICT (order_id, test, sub_id) DO UPDATE SET value = $4, unit = $5, note = $6
    params: [.patient, .order, .test, .value, .unit, .note, .taken, .sub_id]
