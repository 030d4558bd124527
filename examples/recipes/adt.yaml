name: adt
devices:
  - name: hospital
    type: mllp-listen
    listen: ":2575"
    allow_from: 10.20.0.0/24

  - name: store
    type: queue
    fields: {patient: 'hl7("PID-3.1")', control_id: 'hl7("MSH-10")'}

  - name: copy
    type: branch
    routes:
      - to: adt-lab/store
      - to: adt-pharmacy/store
        when: hl7("PV1-2") == "I"   # inpatients only
