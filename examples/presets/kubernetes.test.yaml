policy: kubernetes.yaml
tests:
  - {api: kubernetes, method: GET, path: /version, expect: allow}
  - {api: kubernetes, method: GET, path: /openapi/v3/apis/apps/v1, expect: allow}
  - {api: kubernetes, method: GET, path: "/api/v1/namespaces/shop/pods?watch=true", expect: allow}
  - {api: kubernetes, method: GET, path: /api/v1/namespaces/shop/pods/web/log, expect: allow}
  - {api: kubernetes, method: GET, path: "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:node", expect: allow}
  - {api: kubernetes, method: POST, path: /apis/authorization.k8s.io/v1/selfsubjectaccessreviews, expect: allow}
  - {api: kubernetes, method: POST, path: /apis/apps/v1/namespaces/shop/deployments, expect: gate}
  - {api: kubernetes, method: PATCH, path: /apis/apps/v1/namespaces/shop/deployments/web/scale, expect: gate}
  - {api: kubernetes, method: DELETE, path: /api/v1/namespaces/shop/pods/web, expect: gate}
  - {api: kubernetes, method: GET, path: /api/v1/secrets, expect: deny}
  - {api: kubernetes, method: GET, path: /api/v1/watch/namespaces/shop/secrets/db, expect: deny}
  - {api: kubernetes, method: POST, path: /api/v1/namespaces/shop/serviceaccounts/default/token, expect: deny}
  - {api: kubernetes, method: GET, path: "/api/v1/namespaces/shop/pods/web/exec?command=sh", expect: deny}
  - {api: kubernetes, method: GET, path: /api/v1/nodes/node-1/proxy/pods, expect: deny}
  - {api: kubernetes, method: GET, path: /api/v1/pods, headers: {Impersonate-User: admin}, expect: deny}
  - {api: kubernetes, method: POST, path: /apis/rbac.authorization.k8s.io/v1/clusterrolebindings, expect: deny}
  - {api: kubernetes, method: DELETE, path: /api/v1/namespaces/shop, expect: deny}
