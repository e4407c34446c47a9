# STRIPE_URL=https://api.stripe.com   STRIPE_KEY=sk_…
#
# stripe-node takes no path prefix, so give this API a port of its own in holdpoint.yaml:
#   listen: {apis: {stripe: 127.0.0.1:8490}}
apis:
  stripe:
    base_url_env: STRIPE_URL
    auth: bearer
    token_env: STRIPE_KEY
    allowed_methods: [GET, POST]
    allowed_operations:
      - {path: "/v1/charges/{charge}", methods: [GET]}
      - {path: /v1/refunds}
    timeouts_ms: {read: 80000}
    # Stripe drops duplicates by this header, so a send whose reply was lost is safely made again.
    idempotency_header: Idempotency-Key
    redact: [number, cvc]
    budgets:
      # No approval lets partial refunds pass 500,000 minor units a day.
      - name: daily_refunds
        applies_to:
          operations:
            - {path: /v1/refunds, methods: [POST], when: [{field: body.amount, present: true}]}
        sum: body.amount
        max: 500000
        window_s: 86400
        per: api
    approval:
      - required_for:
          operations:
            - path: /v1/refunds
              methods: [POST]
              when: [{field: body.amount, gt: 100000}]
            - path: /v1/refunds
              methods: [POST]
              when: [{field: body.amount, present: false}]
              summary: "Refund all of {body.charge}"
        # The card shows Stripe's record, and nothing is sent if the charge is refunded meanwhile.
        lookups: &charge_lookup
          charge:
            path: "/v1/charges/{body.charge}"
            show: [amount, currency, billing_details.name]
            must_not_change: [amount_refunded]
        summary: &refund_summary "Refund {body.amount | money: lookup.charge.currency} of {body.charge} to {lookup.charge.billing_details.name}"
        approvers: ["role:finance"]
        quorum: 2
      - required_for: {methods: [POST]}
        lookups: *charge_lookup
        summary: *refund_summary
        # An approver may also request changes, such as a lower amount.
        approvers: [requester]
