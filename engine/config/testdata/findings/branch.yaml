name: branch
devices:
  - {name: store, type: queue}
  - name: targets
    type: branch
    match: any
    otherwise: contine
    timeout: 0
    routes:
      - {when: .a, to: store}
      - {when: .a, to: a/b/c}
      - {when: ".a ==", to: /b}
      - {when: .a}
      - a/b
  - {name: empty, type: branch, otherwise: continue}
  - name: shadowed
    type: branch
    match: first
    routes:
      - {to: a/b}
      - {when: .a, to: a/c}
