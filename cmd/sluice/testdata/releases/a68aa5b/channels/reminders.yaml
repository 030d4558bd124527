name: reminders
description: Is stopped, with a delay that has come due since. Its password occurs in the keys of accounts.
devices:
  - {name: store, type: queue}
  - {name: soon, type: delay, for: 3s}
  - name: portal
    type: http-send
    url: ${PARTNER}/reminders/portal
    headers: {X-Message: '{{ {id: $id, key: $key, meta: $meta} | tojson }}'}
    auth: {basic: {user: shop, password: '${secret:PORTAL_PASSWORD}'}}
