tests:
  - name: the rows are saved, and the mail counts a refused one
    input:
      body: |
        sku,quantity
        007,12
        008,many
      meta: {file_name: monday.csv}
    replies:
      save: [{}, {refusal: invalid input syntax for type integer}]
    expect:
      sent:
        save:
          - headers: {$1: "007", $2: "12"}
          - headers: {$1: "008", $2: many}
        stock-mail/tell:
          - target: purchasing@example.com
            headers: {Subject: "monday.csv: 1 of 2 rows loaded"}
