tests:
  - name: a locked record is tried again
    input: {json: {id: A&1, customer: Zoë}}
    replies:
      book:
        - body: <Result xmlns="urn:erp"><Code>LOCKED</Code></Result>
        - body: <x:Result xmlns:x="urn:erp"><x:Code>OK</x:Code><x:Document>SO-17</x:Document></x:Result>
    expect:
      outcome: processed
      sent:
        book:
          - headers: {Content-Type: text/xml; charset=utf-8}
          - body: "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\
              <soap:Envelope xmlns:soap=\"http://schemas.xmlsoap.org/soap/envelope/\"><soap:Body>\
              <erp:Book xmlns:erp=\"urn:erp\"><erp:Id>A&amp;1</erp:Id><erp:Customer>Zoë</erp:Customer></erp:Book>\
              </soap:Body></soap:Envelope>"
      message: {meta: {document: SO-17}}

  - name: an error inside a 200 is an error
    input: {json: {id: A-2, customer: Ann}}
    replies:
      book: {body: '<ns2:Result xmlns:ns2="urn:erp"><ns2:Code>NO_ACCOUNT</ns2:Code></ns2:Result>'}
    expect:
      outcome: errored
      reason: the ERP refused it with NO_ACCOUNT

  - name: a fault is found under any prefix
    input: {json: {id: A-3, customer: Ann}}
    replies:
      book:
        status: 500
        body: |
          <S:Envelope xmlns:S="http://schemas.xmlsoap.org/soap/envelope/">
            <S:Body><S:Fault><faultstring>no such id</faultstring></S:Fault></S:Body>
          </S:Envelope>
    expect:
      outcome: errored
      reason: no such id
