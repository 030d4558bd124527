tests:
  - name: the lab gets its own ward code, and no telephone number
    input: &admission
      body: |
        MSH|^~\&|ADT|GENERAL|SLUICE|GENERAL|20260304130500||ADT^A01^ADT_A01|1|P|2.5.1
        PID|1||1001^^^GENERAL^MR||Sample^Ada||19800214|F|||||555-0100
        PV1|1|I|4N^12^A
    expect:
      outcome: processed
      sent:
        lab:
          - hl7: {MSH-5: LAB, PID-5.1: SAMPLE, PID-13: "", PV1-3: MED4^12^A}

  - name: a family name keeps its subcomponents
    input:
      body: |
        MSH|^~\&|ADT|GENERAL|SLUICE|GENERAL|20260304130500||ADT^A01^ADT_A01|2|P|2.5.1
        PID|1||1002^^^GENERAL^MR||van Sample&van&Sample^Ben
        PV1|1|I|4N^12^A
    expect:
      sent:
        lab:
          - hl7: {PID-5.1.1: VAN SAMPLE, PID-5.1.3: Sample}

  - name: a message that the lab rejects is errored
    input: *admission
    replies:
      lab: {body: "AE: the date of birth is missing"}
    expect:
      outcome: errored
      reason: "AE Application Error: the date of birth is missing"
