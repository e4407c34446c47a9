apis:
  # OpenAI. Reads and model calls need no approval. Other writes go to the requester.
  openai:
    base_url: https://api.openai.com
    auth: bearer
    token_env: OPENAI_API_KEY
    timeouts_ms: {read: 600000}
    allowed_methods: [GET, POST, DELETE]
    allowed_operations:
      - {path: "/v1/**"}
    denied_operations:
      # Administration, and operations that return credentials.
      - {path: "/v1/organization/**"}
      - {path: "/v1/projects/**"}
      - {path: "/v1/vaults/**"}
      - {path: "/v1/webhook_endpoints/**"}
      - {path: "/v1/realtime/**"}
      - {path: "/v1/live/**"}
      - {path: "/v1/chatkit/**"}
    approval:
      required_for:
        methods: [DELETE]
        operations:
          - path: "/v1/{resource}/**"
            methods: [POST]
            when:
              - field: path.resource
                not_in: [responses, chat, completions, conversations, embeddings, moderations, audio, images]
      approvers: [requester]
