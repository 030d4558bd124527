name: prices
devices:
  - name: inbox
    type: file-read
    folder: /srv/inbox
    pattern: "*.csv"
    charset: windows-1252

  - name: each-row
    type: split
    by: csv
    header: true
    columns: [Artikel, Name, Preis]
    on_complete: reports/loads

  - name: rows
    type: queue
    mode: batch
    fields: {sku: .Artikel, file: $meta.file_name}

  - name: save
    type: postgres
    url: ${secret:SHOP_URL}
    statement: |
      INSERT INTO prices (sku, name, price) VALUES ($1, $2, $3)
      ON CONFLICT (sku) DO UPDATE SET name = $2, price = $3
    params:
      - .Artikel
      - .Name
      - .Preis | gsub("\\."; "") | sub(","; ".")   # 1.234,50 becomes 1234.50
