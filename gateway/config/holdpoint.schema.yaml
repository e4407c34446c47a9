$schema: http://json-schema.org/draft-07/schema#
title: holdpoint.yaml
description: >-
  A Holdpoint deployment. It holds no secret, and its paths are relative to itself. The gateway
  also checks what a schema cannot, such as that no two keys have the same hash.
type: object
additionalProperties: false
properties:
  policy: {$ref: "#/definitions/text", default: api-policy.yaml, description: The access policy.}
  shadow_policy:
    type: string
    minLength: 1
    description: A second policy file. It evaluates each call too, and only the call log and a metric show where it differs.
  listen:
    type: object
    additionalProperties: false
    properties:
      agents: {$ref: "#/definitions/address", default: "127.0.0.1:8480"}
      approvers: {$ref: "#/definitions/address", default: "127.0.0.1:8481"}
      apis:
        description: One API at the root of its own port, for clients that take no path prefix.
        type: object
        additionalProperties: {$ref: "#/definitions/address"}
  public_url:
    description: How others reach each listener, for links.
    type: object
    additionalProperties: false
    properties:
      agents: {$ref: "#/definitions/url"}
      approvers: {$ref: "#/definitions/url"}
  tls:
    type: object
    additionalProperties: false
    properties:
      agents: {$ref: "#/definitions/certificate"}
      approvers: {$ref: "#/definitions/certificate"}
  ledger:
    type: object
    additionalProperties: false
    properties:
      path: {$ref: "#/definitions/text", default: holdpoint.db, description: The SQLite file.}
      postgres_url_env: {$ref: "#/definitions/env"}
      postgres_url_file: {$ref: "#/definitions/text"}
      key_env: {$ref: "#/definitions/env", description: Holds 64 hex digits.}
      key_file: {$ref: "#/definitions/text"}
    if: {anyOf: [{required: [postgres_url_env]}, {required: [postgres_url_file]}]}
    then:
      oneOf: [{required: [key_env]}, {required: [key_file]}]
      not: {required: [path]}
  retention:
    description: How long after an approval ends its contents are kept.
    type: object
    additionalProperties: false
    properties:
      payloads_s: {type: integer, minimum: 1, maximum: 3153600000, default: 86400}
      views_s: {type: integer, minimum: 1, maximum: 3153600000, default: 7776000}
  call_log: {$ref: "#/definitions/text", description: A file in place of standard output.}
  upstream_ca_file: {$ref: "#/definitions/text", description: Trusted beside the system's roots.}
  metrics_token_env: {$ref: "#/definitions/env", description: Holds the Bearer token of /metrics.}
  metrics_token_file: {$ref: "#/definitions/text"}
  egress_proxy_env: {$ref: "#/definitions/env", description: "Holds the URL of the proxy for all outbound connections, in place of HTTPS_PROXY."}
  threads: {type: integer, minimum: 1, maximum: 1024}
  hold_s: {type: integer, minimum: 0, maximum: 3600, default: 25}
  drain_s: {type: integer, minimum: 0, maximum: 3600, default: 30}
  limits:
    type: object
    additionalProperties: false
    properties:
      pending_per_caller: {type: integer, minimum: 1, maximum: 100000000, default: 1000}
      parked_bytes_per_agent: {type: integer, minimum: 1, maximum: 1125899906842624, default: 268435456}
      body_bytes: {type: integer, minimum: 1, maximum: 536870912, default: 67108864}
      buffer_bytes: {type: integer, minimum: 1, maximum: 1099511627776, default: 536870912}
      connections: {type: integer, minimum: 1, maximum: 10000000, default: 20000}
      header_timeout_s: {type: integer, minimum: 1, maximum: 3600, default: 10}
      idle_timeout_s: {type: integer, minimum: 1, maximum: 86400, default: 75}
  auditor_roles:
    $ref: "#/definitions/roles"
    description: These read every approval of their tenant.
  admin_roles:
    $ref: "#/definitions/roles"
    description: These list, freeze and unfreeze the agents of their tenant.
  keys:
    description: "`holdpoint keys add` prints a key once and writes its line."
    type: array
    items:
      type: object
      additionalProperties: false
      required: [sha256]
      oneOf: [{required: [agent]}, {required: [person]}, {required: [frontend]}]
      dependencies: {acts_for: [agent], apis: [agent], roles: [person]}
      properties:
        agent: {$ref: "#/definitions/name"}
        person: {$ref: "#/definitions/name"}
        frontend: {$ref: "#/definitions/name"}
        acts_for: {$ref: "#/definitions/name", description: 'A person, or "*" if each call says.'}
        apis: {$ref: "#/definitions/apis"}
        roles: {$ref: "#/definitions/roles"}
        tenant: {$ref: "#/definitions/name"}
        sha256: {type: string, pattern: "^[0-9A-Fa-f]{64}$"}
  people:
    description: Roles that a person holds however they sign in, and who they are in Slack.
    type: array
    items:
      type: object
      additionalProperties: false
      required: [person]
      properties:
        person: {$ref: "#/definitions/name"}
        tenant: {$ref: "#/definitions/name"}
        roles: {$ref: "#/definitions/roles"}
        slack_user: {$ref: "#/definitions/name"}
  jwt:
    type: array
    items:
      type: object
      additionalProperties: false
      required: [issuer]
      anyOf: [{required: [agent_audience]}, {required: [approver_audience]}]
      not: {required: [jwks_url, public_key_file]}
      properties:
        issuer: {$ref: "#/definitions/text"}
        jwks_url: {$ref: "#/definitions/url"}
        public_key_file: {$ref: "#/definitions/text"}
        agent_audience: {$ref: "#/definitions/text"}
        approver_audience: {$ref: "#/definitions/text"}
        audience_claim: {$ref: "#/definitions/text", default: aud, description: "For tokens with no aud: scope, or client_id."}
        algorithms:
          type: array
          minItems: 1
          items: {enum: [RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, ES512]}
        leeway_s: {type: integer, minimum: 0, maximum: 300, default: 30}
        refresh_s: {type: integer, minimum: 1, maximum: 86400, default: 300}
        max_act_depth: {type: integer, minimum: 0, maximum: 20, default: 5}
        tenant: {$ref: "#/definitions/name", description: Of everyone from this issuer.}
        claims: {$ref: "#/definitions/claims"}
  token_exchange:
    description: "The issuer behind `auth: exchange`."
    type: object
    additionalProperties: false
    required: [token_url, client_id]
    oneOf: [{required: [client_secret_env]}, {required: [client_secret_file]}]
    properties:
      token_url: {$ref: "#/definitions/url"}
      client_id: {$ref: "#/definitions/text"}
      client_secret_env: {$ref: "#/definitions/env"}
      client_secret_file: {$ref: "#/definitions/text"}
      client_auth: {enum: [basic, post], default: basic}
      subject_token_type:
        $ref: "#/definitions/text"
        default: urn:ietf:params:oauth:token-type:access_token
  inbox:
    type: object
    additionalProperties: false
    properties:
      session_s: {type: integer, minimum: 60, maximum: 2592000, default: 43200}
      oidc:
        type: object
        additionalProperties: false
        required: [issuer, client_id]
        properties:
          issuer: {$ref: "#/definitions/url"}
          client_id: {$ref: "#/definitions/text"}
          client_secret_env: {$ref: "#/definitions/env"}
          client_secret_file: {$ref: "#/definitions/text"}
          scope: {type: string, pattern: "(^| )openid( |$)", default: openid profile}
          tenant: {$ref: "#/definitions/name"}
          claims: {$ref: "#/definitions/claims"}
  webhooks:
    type: array
    items:
      type: object
      additionalProperties: false
      required: [url]
      oneOf: [{required: [secret_env]}, {required: [secret_file]}]
      properties:
        url: {$ref: "#/definitions/url"}
        secret_env: {$ref: "#/definitions/env"}
        secret_file: {$ref: "#/definitions/text"}
        tenant: {$ref: "#/definitions/name", description: 'One tenant, or "*" for all.'}
        events: {$ref: "#/definitions/texts"}
  slack:
    oneOf:
      - {type: array, items: {$ref: "#/definitions/slack"}}
      - {$ref: "#/definitions/slack"}

definitions:
  text: {type: [string, number], pattern: '\S'}
  apis: {type: array, minItems: 1, items: {type: string, pattern: "^[a-z][a-z0-9_]{0,31}$"}}
  texts: {type: array, minItems: 1, items: {$ref: "#/definitions/text"}}
  name: {type: [string, number], minLength: 1, maxLength: 256}
  roles: {type: array, items: {type: [string, number], pattern: '^[^\s,]+$'}}
  env: {type: string, pattern: "^[A-Za-z_][A-Za-z0-9_]*$", description: The name of a variable.}
  url: {type: string, pattern: "^https?://"}
  address: {type: string, pattern: '^(localhost|[0-9.]+|\[[0-9A-Fa-f:.]+\]):[0-9]+$'}
  certificate:
    type: object
    additionalProperties: false
    required: [cert_file, key_file]
    properties:
      cert_file: {$ref: "#/definitions/text"}
      key_file: {$ref: "#/definitions/text"}
  claims:
    description: Each is a claim's whole name, or a dotted path.
    type: object
    additionalProperties: false
    properties:
      subject: {$ref: "#/definitions/text", description: "By default sub, or oid for Microsoft Entra ID."}
      client: {$ref: "#/definitions/text"}
      roles: {$ref: "#/definitions/text", default: roles}
      tenant: {$ref: "#/definitions/text"}
  slack:
    type: object
    additionalProperties: false
    required: [channel]
    allOf:
      - oneOf: [{required: [bot_token_env]}, {required: [bot_token_file]}]
      - oneOf: [{required: [signing_secret_env]}, {required: [signing_secret_file]}]
    properties:
      channel: {$ref: "#/definitions/name"}
      bot_token_env: {$ref: "#/definitions/env"}
      bot_token_file: {$ref: "#/definitions/text"}
      signing_secret_env: {$ref: "#/definitions/env"}
      signing_secret_file: {$ref: "#/definitions/text"}
      api_url: {$ref: "#/definitions/url", default: "https://slack.com/api"}
      tenant: {$ref: "#/definitions/name"}
      apis: {$ref: "#/definitions/apis"}
