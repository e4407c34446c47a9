apis:
  # Slack's Web API. Every method answers to both GET and POST, so entries select by path only.
  # Methods that are not listed are denied.
  slack:
    base_url: https://slack.com/api
    protocol: slack
    auth: bearer
    token_env: SLACK_BOT_TOKEN
    timeouts_ms: {read: 30000}
    allowed_methods: [GET, POST]
    allowed_operations:
      # Reads.
      - {path: "/{family}.list"}
      - {path: "/{family}.info"}
      - {path: "/search.{kind}"}
      - {path: /auth.test}
      - {path: /conversations.history}
      - {path: /conversations.replies}
      - {path: /conversations.members}
      - {path: /users.conversations}
      - {path: /users.lookupByEmail}
      - {path: /users.profile.get}
      # Writes that can be undone.
      - {path: "/reactions.{method}"}
      - {path: /conversations.open}
      # The rule below gates these, except chat.getPermalink and chat.scheduledMessages.list.
      - {path: "/chat.{method}"}
      - {path: /conversations.create}
      - {path: /conversations.join}
      - {path: /conversations.invite}
      - {path: /conversations.setTopic}
    denied_operations:
      # Administration, and methods that return credentials.
      - {path: "/admin.{method}"}
      - {path: "/apps.{method}"}
      - {path: "/oauth.{method}"}
      - {path: "/openid.{method}"}
      - {path: "/rtm.{method}"}
      - {path: "/tooling.{method}"}
    approval:
      required_for:
        operations:
          - {path: /chat.postMessage, summary: "Post in {body.channel}: {body.text}"}
          - path: "/chat.{method}"
            when: [{field: path.method, not_in: [getPermalink, scheduledMessages.list]}]
          - {path: /conversations.create}
          - {path: /conversations.join}
          - {path: /conversations.invite}
          - {path: /conversations.setTopic}
      approvers: [requester]
