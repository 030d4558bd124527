name: stock
devices:
  - name: partner
    type: file-read
    folder: sftp://shop@sftp.example.com/outbox
    pattern: "*.csv"
    private_key: ${secret:PARTNER_KEY}
    known_hosts: /etc/sluice/known_hosts

  - name: each-row
    type: split
    by: csv
    on_complete: stock-mail/summaries

  - name: rows
    type: queue
    mode: batch
    fields: {sku: .sku, file: $meta.file_name}

  - name: save
    type: postgres
    url: ${secret:SHOP_URL}
    statement: |
      INSERT INTO stock (sku, quantity) VALUES ($1, $2)
      ON CONFLICT (sku) DO UPDATE SET quantity = $2
    params: [.sku, .quantity]
