apis:
  # A Kubernetes API server. Reads need no approval. Every write goes to the requester.
  # Name the cluster's CA certificate under `upstream_ca_file` in holdpoint.yaml.
  kubernetes:
    base_url_env: KUBERNETES_URL
    auth: bearer
    token_env: KUBERNETES_TOKEN
    timeouts_ms: {read: 3600000}   # a watch or `kubectl logs -f` can be idle for long
    allowed_methods: [GET, POST, PUT, PATCH, DELETE]
    allowed_operations:
      - {path: "/**", methods: [GET]}
      - {path: "/api/**"}
      - {path: "/apis/{group}/**"}
    denied_operations:
      # These return credentials. A write to a Secret returns it too.
      - {path: "/api/**/secrets"}
      - {path: "/api/**/secrets/{name}"}
      - {path: "/api/**/serviceaccounts/{name}/token"}
      - {path: "/apis/certificates.k8s.io/**", methods: [POST, PUT, PATCH]}
      # These open a connection that no rule can read.
      - {path: "/api/**/pods/{name}/exec"}
      - {path: "/api/**/pods/{name}/attach"}
      - {path: "/api/**/pods/{name}/portforward"}
      - {path: "/api/v1/namespaces/{namespace}/{kind}/{name}/proxy/**"}
      - {path: "/api/v1/nodes/{name}/proxy/**"}
      - {path: "/api/v1/proxy/**"}
      # Privilege escalation, and deletion of a whole namespace.
      - {path: "/**", when: [{field: header.Impersonate-User, present: true}]}
      - {path: "/apis/rbac.authorization.k8s.io/**", methods: [POST, PUT, PATCH, DELETE]}
      - {path: "/api/v1/namespaces/{name}", methods: [DELETE]}
    approval:
      required_for:
        methods: [PUT, PATCH, DELETE]
        operations:
          - {path: "/api/**", methods: [POST]}
          # `kubectl auth can-i` and `kubectl auth whoami` read by POST.
          - path: "/apis/{group}/**"
            methods: [POST]
            when: [{field: path.group, not_in: [authorization.k8s.io, authentication.k8s.io]}]
      approvers: [requester]
