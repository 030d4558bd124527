tests:
  - name: every row is saved, and then the summary
    input:
      body: |
        Artikel;Name;Preis
        007;Tee;1.234,50
        008;Kaffee;2
      meta: {file_name: prices.csv}
    expect:
      outcome: processed
      sent:
        save:
          - headers: {$1: "007", $2: Tee, $3: "1234.50"}
          - headers: {$1: "008", $2: Kaffee, $3: "2"}
        reports/record:
          - headers: {$2: prices.csv, $3: "2", $4: "0"}

  - name: a file with a broken row saves nothing
    input:
      body: |
        Artikel;Name;Preis
        007;Tee;1
        008;Kaffee
    expect:
      outcome: errored
      reason: "line 3: the row ends after column 2"
      sent: {save: [], reports/record: []}
