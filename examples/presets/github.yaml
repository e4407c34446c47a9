apis:
  # GitHub's REST and GraphQL API. Writes that are not listed are denied, so settings, access,
  # branch protection, secrets and any operation that GitHub adds later are out of reach.
  github:
    base_url: https://api.github.com
    auth: bearer
    token_env: GITHUB_TOKEN
    graphql: {path: /graphql}
    encoded_slashes: true   # clients send the branch fix/typo as fix%2Ftypo
    response_secrets: [temp_clone_token, tempCloneToken]   # in the metadata of a private repository
    timeouts_ms: {read: 30000}
    allowed_methods: [GET, HEAD, POST, PUT, PATCH, DELETE]
    allowed_operations:
      - {path: "/**", methods: [GET, HEAD]}
      - graphql: {type: query}
      # Issues and pull requests.
      - {path: "/repos/{owner}/{repo}/issues/**"}
      - {path: "/repos/{owner}/{repo}/pulls", methods: [POST]}
      - {path: "/repos/{owner}/{repo}/pulls/{number}", methods: [PATCH]}
      - {path: "/repos/{owner}/{repo}/pulls/{number}/comments/**", methods: [POST]}
      - {path: "/repos/{owner}/{repo}/pulls/{number}/requested_reviewers"}
      - graphql: {type: mutation, field: createIssue}
      - graphql: {type: mutation, field: updateIssue}
      - graphql: {type: mutation, field: createPullRequest}
      - graphql: {type: mutation, field: updatePullRequest}
      - graphql: {type: mutation, field: "close*"}
      - graphql: {type: mutation, field: "reopen*"}
      - graphql: {type: mutation, field: markPullRequestReadyForReview}
      - graphql: {type: mutation, field: convertPullRequestToDraft}
      - graphql: {type: mutation, field: addComment}
      - graphql: {type: mutation, field: updateIssueComment}
      - graphql: {type: mutation, field: "*Labelable"}
      - graphql: {type: mutation, field: "*Assignable"}
      - graphql: {type: mutation, field: "requestReviews*"}
      - graphql: {type: mutation, field: "*resolveReviewThread"}
      # Git objects have no effect until a ref points to them.
      - {path: "/repos/{owner}/{repo}/git/{kind}", methods: [POST]}
      # The rules below gate the rest of this list.
      - {path: "/repos/{owner}/{repo}/pulls/{number}/{action}", methods: [PUT]}
      - {path: "/repos/{owner}/{repo}/pulls/{number}/reviews/**", methods: [POST]}
      - {path: "/repos/{owner}/{repo}/merges", methods: [POST]}
      - {path: "/repos/{owner}/{repo}/merge-upstream", methods: [POST]}
      - {path: "/repos/{owner}/{repo}/git/refs/**"}
      - {path: "/repos/{owner}/{repo}/contents/**"}
      - {path: "/repos/{owner}/{repo}/releases/**", methods: [POST, PATCH]}
      - {path: "/repos/{owner}/{repo}/forks", methods: [POST]}
      - {path: "/repos/{owner}/{repo}/actions/runs/{id}/{action}", methods: [POST]}
      - {path: "/repos/{owner}/{repo}/actions/workflows/{id}/dispatches", methods: [POST]}
      - graphql: {type: mutation, field: mergePullRequest}
      - graphql: {type: mutation, field: "*PullRequestAutoMerge"}
      - graphql: {type: mutation, field: "*queuePullRequest"}
      - graphql: {type: mutation, field: updatePullRequestBranch}
      - graphql: {type: mutation, field: "addPullRequestReview*"}
      - graphql: {type: mutation, field: createCommitOnBranch}
    denied_operations:
      - {path: "/repos/{owner}/{repo}", methods: [DELETE, PATCH]}
      # These reads return credentials. GitHub also addresses a repository or organization by id.
      - {path: "/**/secret-scanning/alerts"}
      - {path: "/**/secret-scanning/alerts/{number}"}
      - {path: "/**/actions/runners/{name}"}
      - {path: "/repos/{owner}/{repo}/hooks/**"}
      - {path: "/repositories/{id}/hooks/**"}
      - {path: "/orgs/{org}/hooks/**"}
      - {path: "/organizations/{id}/hooks/**"}
      - {path: "/app/**"}
      # GitHub reads GraphQL only from a POST.
      - {path: "/graphql/**", methods: [GET]}
    approval:
      # Calls that can move a branch or tag. For a second person, use ["role:maintainer"].
      - required_for:
          operations:
            - path: "/repos/{owner}/{repo}/pulls/{number}/merge"
              methods: [PUT]
              summary: "Merge {path.owner}/{path.repo}#{path.number}"
            - {path: "/repos/{owner}/{repo}/pulls/{number}/{action}", methods: [PUT]}
            - {path: "/repos/{owner}/{repo}/merges", methods: [POST]}
            - {path: "/repos/{owner}/{repo}/merge-upstream", methods: [POST]}
            - {path: "/repos/{owner}/{repo}/git/refs/**", methods: [POST, PUT, PATCH, DELETE]}
            - {path: "/repos/{owner}/{repo}/contents/**", methods: [POST, PUT, PATCH, DELETE]}
            - {path: "/repos/{owner}/{repo}/releases/**", methods: [POST, PATCH]}
            - {graphql: {type: mutation, field: mergePullRequest}, summary: Merge a pull request}
            - graphql: {type: mutation, field: "*PullRequestAutoMerge"}
            - graphql: {type: mutation, field: "*queuePullRequest"}
            - graphql: {type: mutation, field: updatePullRequestBranch}
            - graphql: {type: mutation, field: createCommitOnBranch}
            # An approving review can complete an auto-merge.
            - {path: "/repos/{owner}/{repo}/pulls/{number}/reviews/**", methods: [POST]}
            - graphql: {type: mutation, field: "addPullRequestReview*"}
        approvers: [requester]
      # Workflow runs, forks and deleted comments.
      - required_for:
          operations:
            - {path: "/repos/{owner}/{repo}/actions/**", methods: [POST]}
            - {path: "/repos/{owner}/{repo}/forks", methods: [POST]}
            - {path: "/repos/{owner}/{repo}/issues/comments/{id}", methods: [DELETE]}
        approvers: [requester]

  # git over HTTPS. Clones, fetches and pushes to other branches need no approval.
  github_git:
    base_url: https://github.com
    protocol: git
    auth: basic
    username: x-access-token
    password_env: GITHUB_TOKEN
    timeouts_ms: {read: 600000}
    allowed_methods: [GET, POST]
    allowed_operations:
      - git: {action: fetch}
      - git: {ref: "refs/heads/*"}
      - git: {ref: "refs/tags/*"}
    approval:
      required_for:
        operations:
          # Add the other branches that you protect.
          - git: {ref: refs/heads/main}
          - git: {ref: refs/heads/master}
          - git: {ref: "refs/heads/release*"}
          - git: {ref: "refs/tags/*"}
          - {git: {action: delete}, summary: "Delete {git.ref}"}
      summary: "Push {git.new} to {git.ref}"
      approvers: [requester]
