env: {SIGNING_KEY: Jefe}
tests:
  - name: a message gets its signature   # the second test case of RFC 4231
    input: {body: "what do ya want for nothing?"}
    expect:
      outcome: processed
      message:
        meta: {signature: 5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843}

  - name: an empty message is filtered
    input: {body: ""}
    expect: {outcome: filtered, reason: there is nothing to sign}
