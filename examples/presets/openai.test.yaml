policy: openai.yaml
tests:
  - {api: openai, method: GET, path: /v1/models, expect: allow}
  - {api: openai, method: POST, path: /v1/responses, expect: allow}
  - {api: openai, method: POST, path: /v1/responses/compact, expect: allow}
  - {api: openai, method: POST, path: /v1/chat/completions, expect: allow}
  - {api: openai, method: POST, path: /v1/embeddings, expect: allow}
  - {api: openai, method: POST, path: /v1/files, expect: gate}
  - {api: openai, method: POST, path: /v1/fine_tuning/jobs, expect: gate}
  - {api: openai, method: DELETE, path: "/v1/models/ft:gpt:acme", expect: gate}
  - {api: openai, method: POST, path: /v1/realtime/client_secrets, expect: deny}
  - {api: openai, method: POST, path: /v1/organization/admin_api_keys, expect: deny}
  - {api: openai, method: GET, path: /v1/organization/projects, expect: deny}
