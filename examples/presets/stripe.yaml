apis:
  # Stripe. Reads need no approval. Every write goes to the requester.
  # stripe-node takes no path prefix: use the forward proxy, or `listen.apis` in holdpoint.yaml.
  stripe:
    base_url: https://api.stripe.com
    auth: bearer
    token_env: STRIPE_API_KEY
    timeouts_ms: {read: 80000}
    idempotency_header: Idempotency-Key   # Stripe deduplicates by it, so a lost send is retried
    redact: [card.number, cvc, account_number, id_number]
    response_secrets: [client_secret]   # with a publishable key, it confirms a payment
    allowed_methods: [GET, POST, DELETE]
    denied_operations:
      # These return credentials, sign-in links or card numbers.
      - {path: "/v1/apps/secrets/**"}
      - {path: "/v1/ephemeral_keys/**"}
      - {path: "/v1/account_links/**"}
      - {path: "/v1/account_sessions/**"}
      - {path: "/v1/accounts/{account}/login_links/**"}
      - {path: "/v1/customer_sessions/**"}
      - {path: "/v1/billing_portal/sessions/**"}
      - {path: "/v1/terminal/connection_tokens/**"}
      - {path: "/v1/terminal/onboarding_links/**"}
      - {path: "/v1/webhook_endpoints/**", methods: [POST, DELETE]}
      - {path: "/v1/issuing/cards/**"}
      - {path: "/v1/forwarding/**"}
      - {path: "/v2/billing/meter_event_session/**"}
      - {path: "/v2/core/account_links/**"}
      - {path: "/v2/core/claimable_sandboxes/**"}
      - {path: "/v2/core/event_destinations/**"}
      # These cannot be undone, or change where money is paid out.
      - {path: "/v1/customers/{customer}", methods: [DELETE]}
      - {path: "/v1/account/**", methods: [POST, DELETE]}
      - {path: "/v1/accounts/**", methods: [POST, DELETE]}
      - {path: "/v2/core/accounts/**", methods: [POST, DELETE]}
    budgets:
      # In minor units of any currency. The card of a refund over it says so. Without
      # `approvers`, such a refund is refused, and so is one with no amount.
      - name: daily_refunds
        applies_to:
          operations:
            - {path: /v1/refunds, methods: [POST]}
            - {path: "/v1/charges/{charge}/refund", methods: [POST]}
            - {path: "/v1/charges/{charge}/refunds", methods: [POST]}
        sum: body.amount
        max: 100000
        window_s: 86400
        per: agent
        approvers: [requester]
    approval:
      # A new refund. The card shows Stripe's record of the payment, and nothing is sent if the
      # payment is refunded meanwhile. For a second person, use ["role:finance"] here and above.
      - required_for:
          operations:
            - path: /v1/refunds
              methods: [POST]
              when: [{field: body.charge, present: true}, {field: body.amount, present: true}]
              summary: "Refund {body.amount | money: lookup.charge.currency} of {body.charge} to {lookup.charge.billing_details.name}"
            - path: /v1/refunds
              methods: [POST]
              when: [{field: body.charge, present: true}, {field: body.amount, present: false}]
              summary: "Refund all of {body.charge} ({lookup.charge.amount_captured | money: lookup.charge.currency} paid, less {lookup.charge.amount_refunded | money: lookup.charge.currency} refunded) to {lookup.charge.billing_details.name}"
            - path: /v1/refunds
              methods: [POST]
              when: [{field: body.payment_intent, present: true}, {field: body.amount, present: true}]
              summary: "Refund {body.amount | money: lookup.payment.currency} of {body.payment_intent} to {lookup.payment.latest_charge.billing_details.name}"
            - path: /v1/refunds
              methods: [POST]
              when: [{field: body.payment_intent, present: true}, {field: body.amount, present: false}]
              summary: "Refund all of {body.payment_intent} ({lookup.payment.latest_charge.amount_captured | money: lookup.payment.currency} paid, less {lookup.payment.latest_charge.amount_refunded | money: lookup.payment.currency} refunded) to {lookup.payment.latest_charge.billing_details.name}"
            - {path: /v1/refunds, methods: [POST]}
        lookups:
          charge:
            path: "/v1/charges/{body.charge}"
            show: [amount, currency, billing_details.name, customer, description]
            must_not_change: [amount_refunded, disputed]
          payment:
            path: "/v1/payment_intents/{body.payment_intent}?expand%5B%5D=latest_charge"
            show: [amount, currency, latest_charge.billing_details.name, customer, description]
            must_not_change: [latest_charge.amount_refunded, latest_charge.disputed]
        priority: high
        approvers: [requester]
      # The older routes for a new refund.
      - required_for:
          operations:
            - {path: "/v1/charges/{charge}/refund", methods: [POST]}
            - {path: "/v1/charges/{charge}/refunds", methods: [POST]}
        summary: "Refund {path.charge} to {lookup.charge.billing_details.name}, amount {body.amount | money: lookup.charge.currency}"
        lookups:
          charge:
            path: "/v1/charges/{path.charge}"
            show: [amount, currency, billing_details.name, customer, description]
            must_not_change: [amount_refunded, disputed]
        priority: high
        approvers: [requester]
      # Other money that leaves the account.
      - required_for:
          operations:
            - {path: "/v1/refunds/**", methods: [POST]}
            - {path: "/v1/charges/{charge}/refund/**", methods: [POST]}
            - {path: "/v1/charges/{charge}/refunds/**", methods: [POST]}
            - {path: "/v1/application_fees/**", methods: [POST]}
            - {path: "/v1/credit_notes/**", methods: [POST]}
            - {path: "/v1/payouts/**", methods: [POST]}
            - {path: "/v1/transfers/**", methods: [POST]}
            - {path: "/v1/treasury/**", methods: [POST]}
            - {path: "/v2/money_management/**", methods: [POST]}
        priority: high
        approvers: [requester]
      - required_for: {methods: [POST, DELETE]}
        approvers: [requester]
