tests:
  - name: a locked record is tried again
    input: {json: {id: A&1}}
    replies:
      book:
        - body: <Envelope><Body><Code>LOCKED</Code></Body></Envelope>
        - body: <Envelope><Body><Code>OK</Code><Document>SO-17</Document></Body></Envelope>
    expect:
      outcome: processed
      sent:
        book:
          - headers: {Content-Type: text/xml; charset=utf-8}
          - body: <Envelope xmlns='http://schemas.xmlsoap.org/soap/envelope/'><Body><Book xmlns='urn:erp'><Id>A&amp;1</Id></Book></Body></Envelope>
      message: {meta: {document: SO-17}}

  - name: an error inside a 200 is an error
    input: {json: {id: A-2}}
    replies:
      book: {body: <Envelope><Body><Code>NO_ACCOUNT</Code></Body></Envelope>}
    expect:
      outcome: errored
      reason: the ERP refused it with NO_ACCOUNT
