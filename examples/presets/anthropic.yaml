apis:
  # Anthropic. Reads and messages need no approval. Other writes go to the requester.
  anthropic:
    base_url: https://api.anthropic.com
    auth: header
    token_header: x-api-key
    token_env: ANTHROPIC_API_KEY
    timeouts_ms: {read: 600000}
    allowed_methods: [GET, HEAD, POST, DELETE]
    allowed_operations:
      - {path: "/v1/**"}
      - {path: /api/hello, methods: [GET, HEAD]}   # Claude Code's connectivity check
    denied_operations:
      # Administration, and operations that return credentials.
      - {path: "/v1/organizations/**"}
      - {path: "/v1/compliance/**"}
      - {path: "/v1/oauth/**"}
      - {path: "/v1/vaults/**"}
      - {path: "/v1/tunnels/**"}
    approval:
      required_for:
        methods: [DELETE]
        operations:
          - {path: "/v1/messages/batches/**", methods: [POST]}
          - path: "/v1/{resource}/**"
            methods: [POST]
            when: [{field: path.resource, not_in: [messages]}]
      approvers: [requester]
