tests:
  - name: each result is saved with its own order and notes
    input:
      body: |
        MSH|^~\&|LIS|GENERAL|||20260304130500||ORU^R01|1|P|2.5.1
        PID|1||1001||Sample^Ada
        OBR|1||L-1|LYTES|||202603040800
        OBX|1|NM|NA^Sodium||140|mmol/L
        OBX|2|NM|K^Potassium||6.1|mmol/L
        NTE|1||Haemolysed \T\ repeated
        OBR|2||L-2|URINE|||20260704081500-0400
        OBX|1|ST|COLOUR||straw & clear
    expect:
      outcome: processed
      sent:
        save:
          - headers: {$2: L-1, $3: K, $4: "6.1", $6: Haemolysed & repeated}
          - headers: {$1: "1001", $2: L-1, $3: NA, $4: "140", $6: "", $7: "2026-03-04T08:00:00-06:00"}
          - headers: {$2: L-2, $4: straw & clear, $7: "2026-07-04T08:15:00-04:00"}

  - name: each organism, line and patient is kept
    input:
      body: |
        MSH|^~\&|LIS|GENERAL|||20260304130500||ORU^R01|2|P|2.5.1
        PID|1||1001||Sample^Ada
        OBR|1||L-3|CULTURE
        SPM|1
        OBX|1|CE|ORG|1|ECOLI
        OBX|2|CE|ORG|2|MRSA
        ZDS|1
        NTE|1||Isolate the patient
        PID|2||2002||Sample^Ben
        OBR|2||L-4|REPORT
        OBX|1|TX|TEXT||First line
        OBX|2|TX|TEXT||Second line
    expect:
      sent:
        save:
          - headers: {$1: "1001", $4: ECOLI, $8: "1"}
          - headers: {$1: "1001", $4: MRSA, $8: "2", $6: Isolate the patient}
          - headers: {$1: "2002", $4: "First line\nSecond line"}
