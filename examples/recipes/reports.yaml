name: reports
devices:
  - name: loads
    type: queue

  - name: record
    type: postgres
    url: ${secret:SHOP_URL}
    statement: INSERT INTO loads (trace_id, file_name, total, errored) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING
    params: [.trace_id, .file_name, .parts, .errored]
