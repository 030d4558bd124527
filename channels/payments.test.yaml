env: {ERP_URL: "http://erp"}
tests:
  - name: a payment is booked, in the order of its account
    input: &payment
      json: {payment_id: P-1, account: C-7, amount_cents: 3600}
    expect:
      outcome: processed
      message: {key: C-7}
      sent:
        book: [{target: "POST http://erp/accounts/C-7/payments/P-1"}]

  - name: a rejected payment is an error
    input: *payment
    replies:
      book: {status: 409, body: the account is closed}
    expect: {outcome: errored, reason: "409"}
