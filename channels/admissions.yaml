name: admissions
description: Admissions, transfers and discharges come in over MLLP, and go to the lab with its own ward codes.
tables: {wards: wards.csv}
devices:
  - name: hospital
    type: mllp-listen
    listen: ${ADT_ADDR:-127.0.0.1:2575}

  - name: store
    type: queue
    order_by: hl7("PID-3.1")
    fields:
      control_id: hl7("MSH-10")
      event: hl7("MSH-9.2")

  - name: for-the-lab
    type: transform
    hl7:
      MSH-5: '"LAB"'
      PID-5.1.1: hl7("PID-5.1.1") | ascii_upcase
      PID-13: null   # the lab needs no telephone number
      PV1-3.1: lookup("wards"; hl7("PV1-3.1")).lab

  - name: lab
    type: mllp-send
    address: ${LAB_ADDR:-127.0.0.1:2576}
