name: adt-${instance.name}
instances:
  - {name: lab, application: LIS, address: "lab.example.org:2575"}
  - {name: pharmacy, application: RX, address: "rx.example.org:6661"}
tables: {wards: wards.csv}
devices:
  - name: store
    type: queue
    on_error: hold   # no later message overtakes one that failed
    order_by: hl7("PID-3.1")

  - name: map
    type: transform
    hl7:
      MSH-5: '"${instance.application}"'
      PV1-3.1: hl7("PV1-3.1") | values | lookup("wards"; .)["${instance.name}"]

  - name: send
    type: mllp-send
    address: ${instance.address}
