name: stock-mail
devices:
  - name: summaries
    type: queue

  - name: tell
    type: mail-send
    to: purchasing@example.com
    subject: '{{ .file_name }}: {{ .processed }} of {{ .parts }} rows loaded'
    body: |
      Rows with errors: {{ .errored }}
      Search the console for {{ .trace_id }} to see them.
