policy: stripe.yaml
tests:
  - {api: stripe, method: GET, path: /v1/charges/ch_1, expect: allow}
  - {api: stripe, method: GET, path: "/v1/customers/search?query=email", expect: allow}
  - api: stripe
    method: POST
    path: /v1/refunds
    form: {charge: ch_1, amount: 500}
    expect: gate
    rule: 0
    lookups:
      charge: {path: /v1/charges/ch_1, response: {currency: usd, billing_details: {name: Maya Chen}}}
    summary: Refund $5.00 of ch_1 to Maya Chen
  - api: stripe
    method: POST
    path: /v1/refunds
    form: {payment_intent: pi_1}
    expect: gate
    lookups:
      payment: {response: {amount: 1500, currency: jpy, latest_charge: {amount_captured: 1200, amount_refunded: 200, billing_details: {name: Maya Chen}}}}
    summary: Refund all of pi_1 (¥1,200 paid, less ¥200 refunded) to Maya Chen
  - {api: stripe, method: POST, path: /v1/charges/ch_1/refunds, rule: 1, expect: gate, lookups: {charge: {path: /v1/charges/ch_1}}}
  - {api: stripe, method: POST, path: /v1/payouts, rule: 2, expect: gate}
  - {api: stripe, method: POST, path: /v1/customers, rule: 3, expect: gate}
  - {api: stripe, method: DELETE, path: /v1/subscriptions/sub_1, rule: 3, expect: gate}
  - {api: stripe, method: DELETE, path: /v1/customers/cus_1, expect: deny}
  - {api: stripe, method: POST, path: /v1/accounts/acct_1/external_accounts, expect: deny}
  - {api: stripe, method: POST, path: /v1/ephemeral_keys, expect: deny}
  - {api: stripe, method: POST, path: /v1/webhook_endpoints, expect: deny}
  - {api: stripe, method: GET, path: /v1/apps/secrets/find, expect: deny}
  - {api: stripe, method: GET, path: /v1/issuing/cards/ic_1, expect: deny}
