openapi: 3.1.0
info:
  title: Holdpoint approval routes
  version: "1"
  description: Read, decide and withdraw the calls that the gateway has parked. Times are RFC 3339, in UTC.
servers:
  - {url: "http://127.0.0.1:8481", description: "The approvers' port"}
  - {url: "http://127.0.0.1:8480/_holdpoint", description: "The agents' port"}
security: [{bearer: []}, {apiKey: []}]

paths:
  /approvals:
    get:
      operationId: listApprovals
      summary: The reader's own approvals, and those that they may decide
      description: >-
        A filter of only pending, approved, sending and unknown, with at most api, id_prefix and decidable,
        is ordered by priority and then expiry. Any other gives the newest first. A page may be short and
        still have a next.
      parameters:
        - {name: status, in: query, explode: false, schema: {type: array, items: {$ref: "#/components/schemas/Status"}}}
        - {name: api, in: query, schema: {type: string}}
        - {name: run, in: query, schema: {type: string}}
        - {name: id_prefix, in: query, schema: {type: string}}
        - {name: q, in: query, description: "Words that must all occur, in any letter case. Double quotes enclose a phrase.", schema: {type: string, maxLength: 1000}}
        - {name: agent, in: query, schema: {type: string}}
        - {name: requester, in: query, schema: {type: string}}
        - {name: decided_by, in: query, schema: {type: string}}
        - {name: decision, in: query, description: "What the approvers decided, whatever the later status.", schema: {type: string, enum: [approved, rejected, undecided]}}
        - {name: decidable, in: query, description: "True selects those that the reader can decide or resolve now.", schema: {type: boolean, default: false}}
        - {name: since, in: query, description: "Parked from this age (7d), date or RFC 3339 time.", schema: {type: string}}
        - {name: until, in: query, description: "Parked before this age, date or RFC 3339 time.", schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
        - {name: cursor, in: query, schema: {type: string}}
        - {name: content, in: query, description: "False leaves out the query, headers and body.", schema: {type: boolean, default: true}}
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [approvals, next_cursor]
                properties:
                  approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}
                  next_cursor: {type: [string, "null"]}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: withdrawRun
      summary: Withdraw the open approvals of a run, as their caller or requester
      parameters:
        - {name: run, in: query, required: true, schema: {type: string}}
      responses:
        "200":
          description: The ids of those withdrawn, and of those for which it was too late
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [withdrawn, too_late]
                properties:
                  withdrawn: {$ref: "#/components/schemas/Texts"}
                  too_late: {$ref: "#/components/schemas/Texts"}
        default: {$ref: "#/components/responses/Problem"}

  /approvals/statistics:
    get:
      operationId: getStatistics
      summary: Counts and the median wait of all the approvals that listApprovals would return
      parameters:
        - {name: status, in: query, explode: false, schema: {type: array, items: {$ref: "#/components/schemas/Status"}}}
        - {name: api, in: query, schema: {type: string}}
        - {name: run, in: query, schema: {type: string}}
        - {name: id_prefix, in: query, schema: {type: string}}
        - {name: q, in: query, description: "Words that must all occur, in any letter case. Double quotes enclose a phrase.", schema: {type: string, maxLength: 1000}}
        - {name: agent, in: query, schema: {type: string}}
        - {name: requester, in: query, schema: {type: string}}
        - {name: decided_by, in: query, schema: {type: string}}
        - {name: decision, in: query, description: "What the approvers decided, whatever the later status.", schema: {type: string, enum: [approved, rejected, undecided]}}
        - {name: decidable, in: query, description: "True selects those that the reader can decide or resolve now.", schema: {type: boolean, default: false}}
        - {name: since, in: query, description: "Parked from this age (7d), date or RFC 3339 time.", schema: {type: string}}
        - {name: until, in: query, description: "Parked before this age, date or RFC 3339 time.", schema: {type: string}}
        - {name: buckets, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 24}}
      responses:
        "200":
          description: The period starts at the oldest match and ends now, unless `since` and `until` bound it
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/OutcomeCounts"
                required: [since, until, bucket_ms, buckets]
                properties:
                  since: {type: string, format: date-time}
                  until: {type: string, format: date-time}
                  bucket_ms: {type: integer}
                  buckets:
                    type: array
                    items:
                      $ref: "#/components/schemas/OutcomeCounts"
                      required: [start]
                      properties:
                        start: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Problem"}

  /approvals/events:
    get:
      operationId: streamEvents
      summary: Changes to what the reader may see
      responses:
        "200":
          description: >-
            An `approval` event has the data {"approval_id", "status"}. After connecting, and after a
            `resync` event, read again whatever you follow.
          content:
            text/event-stream: {schema: {type: string}}
        default: {$ref: "#/components/responses/Problem"}

  /budgets:
    get:
      operationId: listBudgets
      summary: What remains of each budget
      description: One item for each account in use that the reader may see, or one with nothing used if a budget has none.
      responses:
        "200":
          description: The accounts
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [budgets]
                properties:
                  budgets:
                    type: array
                    items:
                      allOf: [{$ref: "#/components/schemas/Budget"}]
                      type: object
                      required: [api, tenant, subject]
                      properties:
                        api: {type: string}
                        tenant: {type: [string, "null"]}
                        subject: {type: [string, "null"], description: The agent or the requester whose account it is.}
        default: {$ref: "#/components/responses/Problem"}

  /approvals/standing:
    get:
      operationId: listStanding
      summary: The standing permissions for the reader's calls, and those that they could have given
      responses:
        "200":
          description: Those in force
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [standing]
                properties:
                  standing: {type: array, items: {$ref: "#/components/schemas/Standing"}}
        default: {$ref: "#/components/responses/Problem"}

  /approvals/standing/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    delete:
      operationId: revokeStanding
      summary: End a standing permission
      responses:
        "200":
          description: The permission that has ended
          content:
            application/json: {schema: {$ref: "#/components/schemas/Standing"}}
        default: {$ref: "#/components/responses/Problem"}

  /approvals/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getApproval
      summary: One approval, at once or after its next change
      parameters: [{$ref: "#/components/parameters/Prefer"}]
      responses: &approval
        "200":
          description: The approval
          content:
            application/json: {schema: {$ref: "#/components/schemas/Approval"}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: decide
      summary: Approve, reject or request changes
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [decision, grant]
              properties:
                decision: {enum: [approve, reject, request_changes]}
                changes: {$ref: "#/components/schemas/Changes", description: Required with request_changes.}
                grant: {type: string}
                comment: {type: [string, "null"], description: "At most 4,000 bytes."}
                digest: {type: [string, "null"], description: A frontend or a relayer must give it.}
                standing:
                  description: Also approves this many more calls like it, for this long, unseen.
                  type: [object, "null"]
                  required: [uses, seconds]
                  properties:
                    uses: {type: integer, minimum: 1}
                    seconds: {type: integer, minimum: 1}
                    when: {$ref: "#/components/schemas/Conditions", description: "By default, `proposed_when`. An empty array permits any body."}
      responses: *approval
    delete:
      operationId: withdraw
      summary: Withdraw, as the caller or the requester
      responses: *approval

  /approvals/{id}/result:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getResult
      summary: The upstream's stored reply, for the caller
      parameters: [{$ref: "#/components/parameters/Prefer"}]
      responses:
        default:
          description: >-
            The upstream's own status, headers and body. A reply that has a Holdpoint-Code header is
            instead the gateway's problem details, such as approval_pending.
          content:
            application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
            "*/*": {schema: {}}

  /approvals/{id}/timeline:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getTimeline
      summary: The approval's audit events, oldest first
      responses:
        "200":
          description: The events
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [events]
                properties:
                  events:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [type, at, detail]
                      properties:
                        type: {type: string}
                        at: {$ref: "#/components/schemas/Time"}
                        detail: {type: object}
        default: {$ref: "#/components/responses/Problem"}

  /approvals/{id}/resolution:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: resolve
      summary: Record what became of a call whose outcome is unknown
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [outcome]
              properties:
                outcome: {enum: [sent, failed]}
                comment: {type: [string, "null"]}
      responses: *approval
  /agents:
    get:
      operationId: listAgents
      summary: The agents of the reader's tenant. For a person with one of `admin_roles`
      responses:
        "200":
          description: Those that have a key, have called with a JWT, or were ever frozen
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [agents]
                properties:
                  agents: {type: array, items: {$ref: "#/components/schemas/Agent"}}
        default: {$ref: "#/components/responses/Problem"}

  /agents/{name}/freeze:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    put:
      operationId: freezeAgent
      summary: Refuse the agent's calls, void its open approvals and end its standing permissions
      parameters:
        - {name: force, in: query, description: Accept a name that is not listed., schema: {type: boolean}}
      responses: &agent
        "200":
          description: The agent
          content:
            application/json: {schema: {$ref: "#/components/schemas/Agent"}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: unfreezeAgent
      summary: Let the agent call again
      responses: *agent

  /sandbox:
    get:
      operationId: getSandboxProfile
      summary: What `holdpoint run` must protect from its command. For agents only
      responses:
        "200":
          description: Names of variables and absolute paths, with no values
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [credential_variables, secret_variables, secret_files, read_only_files, proxies_loopback]
                properties:
                  credential_variables: {type: array, items: {type: string}}
                  secret_variables: {type: array, items: {type: string}}
                  secret_files: {type: array, items: {type: string}}
                  read_only_files: {type: array, items: {type: string}}
                  proxies_loopback: {type: boolean, description: The policy names a loopback host.}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: A key or a JWT.}
    apiKey: {type: apiKey, in: header, name: X-Api-Key}
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
    Prefer: {name: Prefer, in: header, description: "`wait=N` waits for up to N seconds, at most 3600.", schema: {type: string}}
  responses:
    Problem:
      description: A refusal
      content:
        application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
  schemas:
    OutcomeCounts:
      type: object
      required: [total, approved, rejected, undecided, expired, median_wait_ms]
      properties:
        total: {type: integer}
        approved: {type: integer}
        rejected: {type: integer}
        undecided: {type: integer}
        expired: {type: integer, description: The part of `undecided` that expired.}
        median_wait_ms: {type: [integer, "null"], description: From parking to a person's decision.}
    Time: {type: string, format: date-time}
    Texts: {type: array, items: {type: string}}
    Agent:
      type: object
      additionalProperties: false
      required: [name, tenant, source, last_seen_at, frozen, frozen_at, frozen_by, open_approvals]
      properties:
        name: {type: string}
        tenant: {type: [string, "null"]}
        source: {enum: [key, jwt, unknown]}
        last_seen_at: {type: [string, "null"], format: date-time}
        frozen: {type: boolean}
        frozen_at: {type: [string, "null"], format: date-time}
        frozen_by: {type: [string, "null"]}
        open_approvals: {type: integer}
        voided_approvals: {type: integer, description: Only in the response to a freeze.}
        revoked_permissions: {type: integer, description: Only in the response to a freeze.}
    Status:
      enum: [pending, approved, sending, sent, unknown, failed, rejected, expired, withdrawn, voided]
    Approval:
      type: object
      additionalProperties: false
      required: [approval_id, status, api, method, path, operation_id, summary, tenant, requester, agent,
        chain, run, tool, reason, rule, priority, approvers, quorum, decide_with, relayers, standing,
        digest, grant, repeats, standing_from, revises, revised_by, changes, proposed_when, decides, decisions, upstream_status, problem, resending,
        request_count, restored, created_at, expires_at, ended_at, erased]
      properties:
        approval_id: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        api: {type: string}
        method: {type: string}
        path: {type: string}
        query: {type: object}
        headers: {type: object}
        body: {description: "Decoded and whole, with `redact` fields masked. Numbers keep their digits."}
        body_kind: {enum: [empty, json, form, multipart, text, binary]}
        notes: {$ref: "#/components/schemas/Texts", description: The gateway's warnings about how the call reads.}
        effect: {type: object, description: "For an A2A message that approves another call, that call."}
        nested: {type: array, items: {type: object}, description: The approvals between this one and its effect.}
        operation_id: {type: [string, "null"]}
        summary: {type: [string, "null"]}
        tenant: {type: [string, "null"]}
        requester: {type: [string, "null"]}
        agent: {type: string}
        chain: {$ref: "#/components/schemas/Texts", description: "The agents that delegated to `agent`, nearest first."}
        run: {type: [string, "null"]}
        tool: {type: [string, "null"], description: The agent's unverified word.}
        reason: {type: [string, "null"], description: The agent's unverified words.}
        rule: {type: integer}
        priority: {enum: [high, normal, low]}
        approvers: {$ref: "#/components/schemas/Texts"}
        quorum: {type: integer}
        decide_with: {enum: [direct, relayed]}
        relayers: {$ref: "#/components/schemas/Texts"}
        standing:
          description: The most that an approver may grant as a standing permission.
          type: [object, "null"]
          additionalProperties: false
          properties: {max_uses: {type: integer}, max_s: {type: integer}}
        digest: {type: string}
        grant: {type: [string, "null"], description: Only for someone who may decide.}
        repeats: {type: [string, "null"], description: The earlier approval of an identical call.}
        request_count: {type: integer, minimum: 1, maximum: 99, description: The identical requests that arrived before the send. They share it.}
        budgets:
          type: array
          description: The budgets that cover the call, if any, without its own charge. Current if one pending approval is read, and otherwise as of parking.
          items:
            allOf: [{$ref: "#/components/schemas/Budget"}]
            type: object
            required: [amount, exceeded]
            properties:
              amount: {type: [number, "null"], description: "Null if it is missing, negative or unreadable."}
              exceeded: {type: boolean}
        restored: {type: boolean, description: "It was open in a backup that was later restored, so a decision or a send may be missing."}
        standing_from: {type: [string, "null"], description: The approval whose standing permission covered this call.}
        decides: {$ref: "#/components/schemas/Texts", description: The approvals that this A2A message decides.}
        changes: {$ref: "#/components/schemas/Changes", description: The changes that an approver requested. The status is then rejected.}
        revises: {type: [string, "null"], description: The approval whose requested changes this call has.}
        revised_by: {type: [string, "null"], description: The approval of the call with the requested changes.}
        proposed_when: {$ref: "#/components/schemas/Conditions", description: The default conditions of a standing permission.}
        decisions: {type: array, items: {$ref: "#/components/schemas/Decision"}}
        lookups:
          type: array
          items: {$ref: "#/components/schemas/Lookup"}
          description: What the gateway read from the API. Only for auditors and for those who may decide, and never for an agent.
        upstream_status: {type: [integer, "null"]}
        problem: {type: [string, "null"], description: "Why it is unsent, its outcome is unknown, or its response is not stored."}
        resending: {type: boolean}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
        ended_at: {type: [string, "null"], format: date-time}
        erased: {type: boolean, description: "The query, headers and body are past their retention."}
    Changes:
      description: "New values by field path, as in `body.items[0].price` or `query.limit`. At most 4,000 bytes."
      type: [object, "null"]
      minProperties: 1
      maxProperties: 32
      additionalProperties: {anyOf: [{type: string}, {type: number}, {type: boolean}]}
    Conditions:
      description: "Conditions as in a policy's `when`, each with `field` and one test. All must hold."
      type: [array, "null"]
      maxItems: 64
      items: {type: object, required: [field], properties: {field: {type: string}}}
    Lookup:
      allOf: [{$ref: "#/components/schemas/LookupReading"}]
      type: object
      required: [name, path, blocks_send, now]
      properties:
        name: {type: string}
        path: {type: string}
        blocks_send: {type: boolean, description: "It failed and has `must_not_change`, so the call will not be sent."}
        now:
          description: The reading that voided the approval, or a current one while its outcome is unknown.
          oneOf: [{type: "null"}, {$ref: "#/components/schemas/LookupReading"}]
    LookupReading:
      type: object
      required: [status, problem, read_at, fields]
      properties:
        status: {enum: [ok, failed, skipped], description: "`skipped`: the call lacks a field of the lookup's path."}
        problem: {type: [string, "null"]}
        read_at: {$ref: "#/components/schemas/Time"}
        fields:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name, value, must_not_change]
            properties:
              name: {type: string}
              value: {type: string, description: Redacted and truncated.}
              must_not_change: {type: boolean}
              changed: {type: boolean, description: Only in `now`.}
    Decision:
      type: object
      additionalProperties: false
      required: [who, via, actor, decision, comment, at]
      properties:
        who: {type: string}
        via: {type: string}
        actor: {type: [string, "null"], description: The frontend or the relaying agent.}
        decision: {type: string}
        comment: {type: [string, "null"]}
        at: {$ref: "#/components/schemas/Time"}
    Budget:
      type: object
      required: [name, sum, max, used, remaining, window_s, per, suspended_by_restore]
      properties:
        name: {type: string}
        sum: {type: [string, "null"], description: Null if calls are counted.}
        max: {type: number}
        used: {type: number}
        remaining: {type: number}
        window_s: {type: integer}
        per: {enum: [agent, requester, api]}
        suspended_by_restore: {type: [string, "null"], description: The time of a ledger restore after which every call exceeds the budget.}

    Standing:
      type: object
      additionalProperties: false
      required: [standing_id, approval_id, api, method, path, operation_id, rule, requester, agent,
        granted_by, uses_left, when, created_at, expires_at]
      properties:
        standing_id: {type: string}
        approval_id: {type: string}
        api: {type: string}
        method: {type: string}
        path: {type: string}
        operation_id: {type: [string, "null"]}
        rule: {type: integer}
        requester: {type: [string, "null"]}
        agent: {type: string}
        granted_by: {type: string}
        uses_left: {type: integer}
        when: {$ref: "#/components/schemas/Conditions"}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
    Problem:
      type: object
      additionalProperties: false
      required: [type, title, status, code, detail]
      properties:
        type: {type: string, format: uri}
        title: {type: string}
        status: {type: integer}
        code: {type: string}
        detail: {type: string}
        decision: {type: string, description: "With grant_consumed and already_voted, the earlier decision."}
        decided_by: {type: string}
        decided_at: {$ref: "#/components/schemas/Time"}
