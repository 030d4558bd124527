name: stages
devices:
  - {name: inbound, type: listen, queue: a}
  - {name: early-wait, type: wait}
  - {name: early-branch, type: branch, routes: [{to: a/b}]}
  - {name: early-parts, type: parts}
  - {name: store, type: queue}
  - {name: loose-parts, type: parts}
  - {name: closed, type: branch, routes: [{when: .a, to: a/b}]}
  - {name: takes-all, type: branch, routes: [{to: a/b}], otherwise: continue}
  - {name: last-parts, type: parts}
