// The configuration that the frozen ledgers were written with. An approval is bound to its upstream's URL, so the
// ports are fixed. They are below the range of reservePort.
export const PORTS = { bank: 11_471, depot: 11_472 };

export const env = {
  BANK_URL: `http://127.0.0.1:${PORTS.bank}`,
  DEPOT_URL: `http://127.0.0.1:${PORTS.depot}`,
  HOLDPOINT_KEY: '0f'.repeat(32),
};

export const config = { admin_roles: ['ops'] };

// Ledgers since 0.3.0 use the API `payments`.
export const buildPolicy = (revision = 'second') => `
apis:
  bank:
    base_url_env: BANK_URL
    auth: none
    allowed_methods: [POST]
    revision: ${revision}
    approval:
      - required_for: {operations: [{path: /large}]}
        approvers: ["role:ops"]
        quorum: 2
        timeout_s: 86400
      - required_for: {operations: [{path: /brief}]}
        approvers: [requester]
        timeout_s: 30
      - required_for: {methods: [POST]}
        approvers: [requester]
        timeout_s: 86400
        standing: {max_uses: 5, max_s: 3600}
  depot:
    base_url_env: DEPOT_URL
    auth: none
    allowed_methods: [POST]
    approval: {required_for: {methods: [POST]}, approvers: [requester], timeout_s: 86400}
  payments:
    base_url_env: BANK_URL
    auth: none
    allowed_methods: [POST]
    budgets:
      - {name: daily, applies_to: {operations: [{path: /charged}]}, sum: body.amount, max: 1000, window_s: 86400, per: agent}
    approval:
      required_for: {operations: [{path: /refunds}]}
      approvers: [requester]
      timeout_s: 86400
      lookups:
        charge: {path: "/charges/{body.charge}", must_not_change: [receipt]}
      summary: "Refund {body.amount | money: usd} of {lookup.charge.receipt}"
`;
