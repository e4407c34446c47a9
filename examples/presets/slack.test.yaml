policy: slack.yaml
tests:
  - {api: slack, method: POST, path: /conversations.list, expect: allow}
  - {api: slack, method: GET, path: "/conversations.history?channel=C1", expect: allow}
  - {api: slack, method: POST, path: /usergroups.users.list, expect: allow}
  - {api: slack, method: POST, path: /chat.getPermalink, expect: allow}
  - {api: slack, method: POST, path: /chat.scheduledMessages.list, expect: allow}
  - {api: slack, method: POST, path: /reactions.add, expect: allow}
  - {api: slack, method: POST, path: /chat.postMessage, form: {channel: C1, text: Hello}, summary: "Post in C1: Hello", expect: gate}
  - {api: slack, method: GET, path: "/chat.postMessage?channel=C1&text=Hello", expect: gate}
  - {api: slack, method: GET, path: "/chat.delete?channel=C1&ts=1", expect: gate}
  - {api: slack, method: GET, path: "/conversations.archive?channel=C1", expect: deny}
  - {api: slack, method: POST, path: /files.sharedPublicURL, expect: deny}
  - {api: slack, method: POST, path: /admin.users.list, expect: deny}
  - {api: slack, method: POST, path: /apps.connections.open, expect: deny}
  - {api: slack, method: POST, path: /oauth.v2.access, expect: deny}
