name: lines
devices:
  - name: store
    type: queue
    fields:
      function: |
        # nosuch is in this comment, and in the text and the field below
        "nosuch" + .nosuch
        | nosuch
        | tostring
      arity: |
        map(.a)
        | map(.a; .b)
      folded: >-
        .items

        | map(.price)
        | add 1
      plain: .items
        | $nobody
        | add
      quoted: '"it''s"
        | env
        | add'
      variables: |
        "${CACHE}${NOTHING:-}${secret:HIDDEN}"
        | ) .a
        | add
      path: |
        xpath("//a")
        + xpath("//b[")
      short: |
        .a
        | (.b +
    disabled:
      - for: 1h
        cron: >-
          61 * * * *
      - {cron: 0,30 * * * *, for: 1m}
  - name: letter
    type: shape
    template: |
      Dear {{ .name }},
      your order {{
        id }} is on its way.
      Yours
  - name: open
    type: shape
    template: |
      é {{ .a }}
      é {{ .b
      c
  - name: empty
    type: shape
    template: |
      {{ .a }}
      {{ }}
