tests:
  - name: an inpatient goes to both, each with its own ward code
    input: &inpatient
      body: |
        MSH|^~\&|ADT|GENERAL|||20260304130500||ADT^A01|1|P|2.5.1
        PID|1||1001||Sample^Ada
        PV1|1|I|4N^12^A
    expect:
      outcome: processed
      sent:
        adt-lab/send:
          - body: |
              MSH|^~\&|ADT|GENERAL|LIS||20260304130500||ADT^A01|1|P|2.5.1
              PID|1||1001||Sample^Ada
              PV1|1|I|MED4^12^A
        adt-pharmacy/send:
          - hl7: {MSH-5: RX, PV1-3.1: "400"}

  - name: an outpatient without a ward goes only to the lab
    input:
      body: |
        MSH|^~\&|ADT|GENERAL|||20260304130500||ADT^A04|2|P|2.5.1
        PID|1||1002||Sample^Ben
        PV1|1|O
    expect:
      outcome: processed
      route: [adt/store, adt-lab/store]

  - name: a ward that the table lacks is an error
    input:
      body: |
        MSH|^~\&|ADT|GENERAL|||20260304130500||ADT^A02|3|P|2.5.1
        PID|1||1001||Sample^Ada
        PV1|1|I|7W
    expect:
      outcome: errored
      reason: the table "wards" has no key "7W"

  - name: the pharmacy gets its copy although the lab refuses
    input: *inpatient
    replies:
      adt-lab/send: {body: "AE: unknown patient"}
    expect:
      reason: unknown patient
      sent:
        adt-pharmacy/send: [{}]
