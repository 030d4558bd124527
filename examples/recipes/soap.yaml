name: soap
namespaces:
  soap: http://schemas.xmlsoap.org/soap/envelope/
  erp: urn:erp
devices:
  - name: store
    type: queue

  - name: request
    type: transform
    jq: '{"soap:Envelope": {"soap:Body": {"erp:Book": {"erp:Id": .id, "erp:Customer": .customer}}}}'

  - {name: to-xml, type: convert, from: json, to: xml}

  - name: book
    type: http-send
    url: https://erp.example.com/soap
    headers: {SOAPAction: '"urn:erp:Book"'}
    on_reply:
      - status: 500
        when: xpath("//soap:Fault")
        then: error
        reason: '{{ xpath("//faultstring") }}'
      - when: xpath("//erp:Code") == "LOCKED"
        then: retry
      - when: xpath("//erp:Code") != "OK"
        then: error
        reason: the ERP refused it with {{ xpath("//erp:Code") }}
      - status: 2xx
        then: pass
        value: xpath("//erp:Document")
    into: meta.document
