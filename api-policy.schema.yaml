# A JSON Schema for editors. Put this line at the top of a policy:
#   # yaml-language-server: $schema=api-policy.schema.yaml
# `holdpoint policy check` is authoritative: it also checks each path segment, each field and
# pattern, and that an A2A API cannot send an approval unchecked.
$schema: http://json-schema.org/draft-07/schema#
title: Holdpoint API policy
type: object
required: [apis]
additionalProperties: false
properties:
  apis:
    description: Each API that agents may call, by the name that starts its path at the gateway.
    type: object
    minProperties: 1
    propertyNames: {pattern: '^[a-z][a-z0-9_]{0,31}$'}
    additionalProperties: {$ref: '#/definitions/api'}
  tunnels:
    description: Hosts that the forward proxy relays without inspection, as HOST:PORT or *.DOMAIN:PORT.
    type: array
    items: {type: string, pattern: '^((\*\.)?[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\]):[0-9]+$'}

definitions:
  env: {description: The name of an environment variable., type: string, pattern: '^[A-Za-z_][A-Za-z0-9_]*$'}
  file: {description: 'A path, relative to this file.', type: string, pattern: '\S'}
  identifier: {type: [string, integer], pattern: '^[A-Za-z0-9_.-]+$'}
  resource: {type: string, pattern: '^[A-Za-z][A-Za-z0-9+.-]*:[^\s\x00-\x1f\x7f#]+$'}
  word: {type: string, pattern: '^[^\s\x00-\x1f\x7f\x85,]{1,256}$'}
  name: {type: string, pattern: '^\S+$'}
  filled: {type: string, pattern: '\S'}
  count: {type: integer, minimum: 1}
  header: {type: string, pattern: '^[A-Za-z0-9-]+$'}
  scope: {type: string, pattern: '^[!#-\[\]-~]+( [!#-\[\]-~]+)*$'}
  scalar: {type: [string, number, boolean]}
  scalars: {type: array, minItems: 1, items: {$ref: '#/definitions/scalar'}}
  bound: {type: [number, string], pattern: '^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$'}
  summary:
    description: The approver's headline. Each {field}, such as {body.amount} or {lookup.charge.currency}, is filled in. The money filter formats minor units.
    type: string
    pattern: '\S'
  template:
    description: A path in which {name} matches within one segment, {name...} one or more segments, and ** any number.
    type: string
    pattern: '^(?=/)(/([^/?#;\\{}\s]|\{[A-Za-z_][A-Za-z0-9_]*(\.\.\.)?\})+)*/?$'
  methods:
    type: array
    minItems: 1
    items:
      anyOf:
        - enum: [GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS]
        - type: string
          pattern: '^([Gg][Ee][Tt]|[Hh][Ee][Aa][Dd]|[Pp]([Oo][Ss]|[Uu])[Tt]|[Pp][Aa][Tt][Cc][Hh]|[Dd][Ee][Ll][Ee][Tt][Ee]|[Oo][Pp][Tt][Ii][Oo][Nn][Ss])$'
  endpoint:
    type: object
    required: [path]
    additionalProperties: false
    properties:
      path: {allOf: [{$ref: '#/definitions/template'}, {type: string, pattern: '^/[^{*]+$'}]}
  git_action: {enum: [fetch, create, update, delete]}
  methods_or_star:
    anyOf: [{$ref: '#/definitions/methods'}, {const: ['*']}]
  entries: {type: array, items: {$ref: '#/definitions/entry'}}
  some_entries: {type: array, minItems: 1, items: {$ref: '#/definitions/entry'}}

  api:
    type: object
    required: [auth, allowed_methods]
    oneOf: [{required: [base_url_env]}, {required: [base_url]}]
    additionalProperties: false
    properties:
      description: {type: string, maxLength: 300, pattern: '^(?=.*\S)[^\x00-\x1f\x7f-\x9f]*$'}
      base_url_env: {$ref: '#/definitions/env'}
      base_url: {type: string, pattern: '^[Hh][Tt][Tt][Pp][Ss]?://'}
      allow_http: {description: Lets a credential travel in plain HTTP., type: boolean}
      auth:
        description: The credential that the gateway adds.
        enum: [none, bearer, forward, exchange, header, basic, oauth2, query, path, github_app, google_service_account, aws_sigv4]
      token_env: {$ref: '#/definitions/env'}
      token_file: {$ref: '#/definitions/file'}
      token_header: {$ref: '#/definitions/header'}
      token_param: {$ref: '#/definitions/identifier'}
      username: {type: string, pattern: '^[^:\x00-\x1f\x7f]+$'}
      username_env: {$ref: '#/definitions/env'}
      username_file: {$ref: '#/definitions/file'}
      password_env: {$ref: '#/definitions/env'}
      password_file: {$ref: '#/definitions/file'}
      oauth2:
        type: object
        required: [token_url_env]
        allOf:
          - {oneOf: [{required: [client_id_env]}, {required: [client_id_file]}]}
          - {oneOf: [{required: [client_secret_env]}, {required: [client_secret_file]}]}
        additionalProperties: false
        properties:
          token_url_env: {$ref: '#/definitions/env'}
          client_id_env: {$ref: '#/definitions/env'}
          client_id_file: {$ref: '#/definitions/file'}
          client_secret_env: {$ref: '#/definitions/env'}
          client_secret_file: {$ref: '#/definitions/file'}
          scope: {$ref: '#/definitions/scope'}
          audience: {$ref: '#/definitions/word'}
          resource: {$ref: '#/definitions/resource'}
          client_auth: {enum: [basic, post]}
      github_app:
        type: object
        required: [app_id, installation_id, private_key_file]
        additionalProperties: false
        properties:
          app_id: {$ref: '#/definitions/identifier'}
          installation_id: {$ref: '#/definitions/identifier'}
          private_key_file: {$ref: '#/definitions/file'}
          token_url: {type: string, pattern: '^https?://'}
      google:
        type: object
        required: [key_file, scope]
        additionalProperties: false
        properties:
          key_file: {$ref: '#/definitions/file'}
          scope: {$ref: '#/definitions/scope'}
      aws:
        type: object
        required: [service, region]
        allOf:
          - {oneOf: [{required: [access_key_id_env]}, {required: [access_key_id_file]}]}
          - {oneOf: [{required: [secret_access_key_env]}, {required: [secret_access_key_file]}]}
          - not: {required: [session_token_env, session_token_file]}
        additionalProperties: false
        properties:
          service: {description: The signing name., type: string, pattern: '^[a-z0-9.-]+$'}
          region: {type: string, pattern: '^[a-z0-9.-]+$'}
          access_key_id_env: {$ref: '#/definitions/env'}
          access_key_id_file: {$ref: '#/definitions/file'}
          secret_access_key_env: {$ref: '#/definitions/env'}
          secret_access_key_file: {$ref: '#/definitions/file'}
          session_token_env: {$ref: '#/definitions/env'}
          session_token_file: {$ref: '#/definitions/file'}
      extra_headers:
        type: array
        items:
          type: object
          required: [name]
          oneOf: [{required: [value]}, {required: [value_env]}, {required: [value_file]}]
          additionalProperties: false
          properties:
            name: {$ref: '#/definitions/header'}
            value: {$ref: '#/definitions/scalar'}
            value_env: {$ref: '#/definitions/env'}
            value_file: {$ref: '#/definitions/file'}
      forward_header: {$ref: '#/definitions/header'}
      forward_audience: {$ref: '#/definitions/word'}
      exchange:
        type: object
        required: [audience]
        additionalProperties: false
        properties:
          audience: {$ref: '#/definitions/word'}
          scope: {$ref: '#/definitions/scope'}
          resource: {$ref: '#/definitions/resource'}
          allow_actorless: {type: boolean}
      requester_header: {$ref: '#/definitions/header'}
      idempotency_header: {$ref: '#/definitions/header'}
      protocol:
        description: How a body is read, and the format of the gateway's error responses.
        enum: [http, jsonrpc, a2a, mcp, graphql, slack, git, aws]
      a2a: {$ref: '#/definitions/endpoint'}
      graphql: {$ref: '#/definitions/endpoint'}
      websocket: {description: Lets an allowed GET open a WebSocket., type: boolean}
      openapi: {$ref: '#/definitions/filled'}
      encoded_slashes: {description: Accepts %2F inside a placeholder., type: boolean}
      rewrite_urls: {description: Also rewrites URLs under the base URL inside JSON responses., type: boolean}
      allow_semicolons: {description: Accepts a semicolon inside a placeholder., type: boolean}
      allowed_methods: {$ref: '#/definitions/methods_or_star'}
      allowed_operations: {$ref: '#/definitions/some_entries'}
      denied_operations: {$ref: '#/definitions/entries'}
      approval:
        description: The earliest rule that covers a call gates it.
        if: {type: array}
        then: {type: array, minItems: 1, items: {$ref: '#/definitions/rule'}}
        else: {$ref: '#/definitions/rule'}
      budgets:
        description: Every budget that covers a call is charged before the call is sent.
        type: array
        items: {$ref: '#/definitions/budget'}
      timeouts_ms:
        type: object
        additionalProperties: false
        properties:
          connect: {type: integer, minimum: 1, default: 10000}
          read: {type: integer, minimum: 1, default: 600000}
      pagination:
        type: object
        required: [page_size_param, max_page_size]
        additionalProperties: false
        properties:
          page_size_param: {$ref: '#/definitions/filled'}
          max_page_size: {$ref: '#/definitions/count'}
      limits:
        type: object
        minProperties: 1
        additionalProperties: false
        properties:
          max_calls_per_run: {$ref: '#/definitions/count'}
          rate_per_minute: {$ref: '#/definitions/count'}
          max_response_bytes: {type: integer, minimum: 1, maximum: 67108864}
          max_concurrent_sends: {type: integer, minimum: 1, maximum: 1024, default: 16}
      redact:
        description: Field, parameter and header names whose values people never see.
        type: array
        items: {$ref: '#/definitions/filled'}
      response_secrets:
        description: Names of JSON members whose string values are masked in responses. GraphQL calls may not select them.
        type: array
        items: {type: string, pattern: '^[A-Za-z0-9_-]+$'}
      revision: {description: Changing it voids the API's open approvals., type: [string, number]}
      hold_s: {description: How long a gated call's connection is held., type: integer, minimum: 0, maximum: 3600}
    dependencies:
      token_env: {properties: {auth: {enum: [bearer, header, query, path]}}}
      token_file: {properties: {auth: {enum: [bearer, header, query, path]}}}
      token_param: {properties: {auth: {const: query}}}
      github_app: {properties: {auth: {const: github_app}}}
      google: {properties: {auth: {const: google_service_account}}}
      aws: {properties: {auth: {const: aws_sigv4}}}
      username: {properties: {auth: {const: basic}}}
      username_file: {properties: {auth: {const: basic}}}
      password_file: {properties: {auth: {const: basic}}}
      token_header: {properties: {auth: {const: header}}}
      username_env: {properties: {auth: {const: basic}}}
      password_env: {properties: {auth: {const: basic}}}
      oauth2: {properties: {auth: {const: oauth2}}}
      forward_header: {properties: {auth: {enum: [forward, exchange]}}}
      forward_audience: {properties: {auth: {const: forward}}}
      exchange: {properties: {auth: {const: exchange}}}
      graphql: {properties: {protocol: {const: http}}}
      a2a: {required: [protocol], properties: {protocol: {const: a2a}}}
    allOf:
      - if: {properties: {auth: {enum: [bearer, header, query, path]}}}
        then: {oneOf: [{required: [token_env]}, {required: [token_file]}]}
      - if: {properties: {auth: {const: basic}}}
        then:
          allOf:
            - {oneOf: [{required: [username]}, {required: [username_env]}, {required: [username_file]}]}
            - {oneOf: [{required: [password_env]}, {required: [password_file]}]}
      - {if: {properties: {auth: {const: header}}}, then: {required: [token_header]}}
      - {if: {properties: {auth: {const: query}}}, then: {required: [token_param]}}
      - {if: {properties: {auth: {const: github_app}}}, then: {required: [github_app]}}
      - {if: {properties: {auth: {const: google_service_account}}}, then: {required: [google]}}
      - {if: {properties: {auth: {const: aws_sigv4}}}, then: {required: [aws]}}
      - if: {required: [protocol], properties: {protocol: {const: aws}}}
        then: {properties: {auth: {const: aws_sigv4}}}
      - {if: {properties: {auth: {const: oauth2}}}, then: {required: [oauth2]}}
      - {if: {properties: {auth: {const: exchange}}}, then: {required: [exchange]}}
      - if: {required: [protocol], properties: {protocol: {const: a2a}}}
        then: {required: [a2a], properties: {auth: {not: {const: none}}}}
      - if: {required: [protocol], properties: {protocol: {enum: [jsonrpc, a2a]}}}
        then:
          properties:
            allowed_methods: {type: array, items: {type: string, pattern: '^([GgHh]|[Pp][Oo])'}}

  entry:
    type: object
    additionalProperties: false
    anyOf:
      - required: [operationId]
      - required: [path]
      - required: [rpc_method]
      - required: [a2a_operation]
      - required: [tool]
      - required: [graphql]
      - required: [git]
      - required: [aws_operation]
      - required: [when]
    properties:
      operationId: {$ref: '#/definitions/name'}
      path: {$ref: '#/definitions/template'}
      methods: {$ref: '#/definitions/methods'}
      rpc_method: {type: string, pattern: '^[A-Za-z*][A-Za-z0-9_/.*]{0,63}$'}
      aws_operation: {type: string, pattern: '^[A-Za-z0-9*]+$'}
      a2a_operation: {enum: [approve, reject]}
      tool: {$ref: '#/definitions/name'}
      graphql:
        type: object
        minProperties: 1
        additionalProperties: false
        properties:
          type: {enum: [query, mutation, subscription]}
          field: {type: string, pattern: '^[A-Za-z_*][A-Za-z0-9_*]*$'}
      git:
        type: object
        minProperties: 1
        additionalProperties: false
        properties:
          ref: {description: 'A full ref name, in which * matches any characters.', type: string, pattern: '^(refs/|\*)\S*$'}
          action:
            anyOf: [{$ref: '#/definitions/git_action'}, {type: array, minItems: 1, items: {$ref: '#/definitions/git_action'}}]
      when:
        description: Conditions that must all hold.
        type: array
        minItems: 1
        items: {$ref: '#/definitions/condition'}
      summary: {$ref: '#/definitions/summary'}
    dependencies:
      a2a_operation: {properties: {rpc_method: {enum: [SendMessage, SendStreamingMessage]}}}
      tool: {properties: {rpc_method: {const: tools/call}}}

  condition:
    description: A field and one test.
    type: object
    required: [field]
    minProperties: 2
    maxProperties: 2
    additionalProperties: false
    properties:
      field:
        type: string
        pattern: '^((body|query)[.\[].+|(header|path)\.[A-Za-z0-9_.-]+|caller\.(agent|requester)|graphql\.arguments\..+|git\.(ref|action|old|new|options(\[.+\])?))$'
      equals: {$ref: '#/definitions/scalar'}
      in: {$ref: '#/definitions/scalars'}
      not_in: {$ref: '#/definitions/scalars'}
      gt: {$ref: '#/definitions/bound'}
      gte: {$ref: '#/definitions/bound'}
      lt: {$ref: '#/definitions/bound'}
      lte: {$ref: '#/definitions/bound'}
      matches: {description: An RE2 pattern for the whole value., type: string}
      present: {type: boolean}
      contains: {type: [string, number], minLength: 1}
      starts_with: {type: [string, number], minLength: 1}

  budget:
    type: object
    required: [name, applies_to, max, window_s, per]
    additionalProperties: false
    properties:
      name: {type: string, pattern: '^[A-Za-z][A-Za-z0-9_-]{0,63}$'}
      applies_to: {$ref: '#/definitions/rule/properties/required_for'}
      sum:
        description: The field to add up, such as body.amount. Without it, calls are counted.
        type: string
        pattern: '^(body|query|graphql|header|path)[.\[]'
      max: {type: number, minimum: 0, maximum: 1000000000000}
      window_s: {description: The length of the rolling window., type: integer, minimum: 1, maximum: 31622400}
      per: {enum: [agent, requester, api]}
      reconciled_restore: {description: The time of a ledger restore that no longer suspends this budget., type: string}
      approvers: {$ref: '#/definitions/rule/properties/approvers'}
      quorum: {$ref: '#/definitions/rule/properties/quorum'}
      timeout_s: {$ref: '#/definitions/rule/properties/timeout_s'}
      decide_with: {$ref: '#/definitions/rule/properties/decide_with'}
      relayers: {$ref: '#/definitions/rule/properties/relayers'}
      summary: {$ref: '#/definitions/summary'}
      priority: {$ref: '#/definitions/rule/properties/priority'}
    dependencies:
      quorum: [approvers]
      timeout_s: [approvers]
      decide_with: [approvers]
      summary: [approvers]
      priority: [approvers]
      relayers: {$ref: '#/definitions/rule/dependencies/relayers'}
    if: {$ref: '#/definitions/rule/if'}
    then: {$ref: '#/definitions/rule/then'}

  rule:
    type: object
    required: [required_for, approvers]
    additionalProperties: false
    properties:
      required_for:
        type: object
        minProperties: 1
        additionalProperties: false
        properties:
          methods: {$ref: '#/definitions/methods_or_star'}
          operations: {$ref: '#/definitions/some_entries'}
      approvers:
        description: requester is the person the agent acts for; role:NAME is any other person with that role.
        type: array
        minItems: 1
        items: {type: string, pattern: '^(requester|role:[^\s\x00-\x1f\x7f\x85,]{1,256})$'}
      quorum: {description: How many different people must approve., type: integer, minimum: 1, maximum: 100}
      timeout_s: {type: integer, minimum: 30, maximum: 86400, default: 900}
      decide_with: {enum: [direct, relayed]}
      relayers: {type: array, minItems: 1, items: {$ref: '#/definitions/word'}}
      summary: {$ref: '#/definitions/summary'}
      lookups:
        description: GETs on this API that the gateway makes when it parks a call. Only approvers see their fields.
        type: object
        maxProperties: 4
        propertyNames: {pattern: '^[A-Za-z][A-Za-z0-9_-]{0,31}$'}
        additionalProperties:
          type: object
          required: [path]
          additionalProperties: false
          properties:
            path:
              description: Each {field} of the call, such as {body.charge}, fills one path segment or query value.
              type: string
              pattern: '^/'
            show:
              description: The fields of the JSON response that approvers see.
              type: array
              minItems: 1
              items: {type: string, pattern: '\S'}
            must_not_change:
              description: The fields that are read again before the send. A difference voids the approval.
              type: array
              minItems: 1
              items: {type: string, pattern: '\S'}
      priority: {enum: [high, normal, low]}
      standing:
        description: The most that an approver may grant for further calls like this one.
        type: object
        required: [max_uses, max_s]
        additionalProperties: false
        properties:
          max_uses: {type: integer, minimum: 1, maximum: 1000000}
          max_s: {type: integer, minimum: 1, maximum: 31536000}
    dependencies:
      relayers: {required: [decide_with], properties: {decide_with: {const: relayed}}}
      standing: {properties: {quorum: {const: 1}}}
    if: {required: [decide_with], properties: {decide_with: {const: relayed}}}
    then: {required: [relayers], properties: {approvers: {type: array, contains: {const: requester}}}}
