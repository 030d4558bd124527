name: jq
devices:
  - name: store
    type: queue
    fields:
      early: .a +
      token: .a b
      quotes: .status == 'paid'
      function: nosuch(1)
      variable: $message
      environment: $ENV.HOME
      path: xpath("//a[")
      negated: !.paid
      spaced: ! .paid
      empty: ""
      lines: |
        .items
        | map(.price))
  - name: object
    type: shape
    jq: {id: .x}
  - name: bare
    type: shape
    template: {{ .x }}
  - name: erp
    type: send
    url: http://example.com/{{ .id
    headers:
      A: '{{ .a }} and {{ .b | }}'
      B: '{{ }}'
