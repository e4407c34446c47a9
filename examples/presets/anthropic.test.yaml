policy: anthropic.yaml
tests:
  - {api: anthropic, method: HEAD, path: /api/hello, expect: allow}
  - {api: anthropic, method: GET, path: /v1/models, expect: allow}
  - {api: anthropic, method: POST, path: "/v1/messages?beta=true", expect: allow}
  - {api: anthropic, method: POST, path: "/v1/messages/count_tokens?beta=true", expect: allow}
  - {api: anthropic, method: GET, path: /v1/messages/batches/msgbatch_1/results, expect: allow}
  - {api: anthropic, method: POST, path: /v1/messages/batches, expect: gate}
  - {api: anthropic, method: POST, path: /v1/files, expect: gate}
  - {api: anthropic, method: DELETE, path: /v1/files/file_1, expect: gate}
  - {api: anthropic, method: GET, path: /v1/organizations/api_keys, expect: deny}
  - {api: anthropic, method: POST, path: /v1/oauth/token, expect: deny}
  - {api: anthropic, method: POST, path: /api/oauth/claude_cli/create_api_key, expect: deny}
