name: soap
devices:
  - name: store
    type: queue

  - name: book
    type: http-send
    url: https://erp.example.com/soap
    headers: {SOAPAction: '"urn:erp:Book"'}
    body: |
      @html "<Envelope xmlns='http://schemas.xmlsoap.org/soap/envelope/'><Body><Book xmlns='urn:erp'><Id>\(.id)</Id></Book></Body></Envelope>"
    on_reply:
      - when: xpath("//*[local-name()='Code']") == "LOCKED"
        then: retry
      - when: xpath("//*[local-name()='Code']") != "OK"
        then: error
        reason: the ERP refused it with {{ xpath("//*[local-name()='Code']") }}
      - status: 2xx
        then: pass
        value: xpath("//*[local-name()='Document']")
    into: meta.document
