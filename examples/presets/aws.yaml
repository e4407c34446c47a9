apis:
  # AWS, with one API for each service. Reads need no approval, the listed writes go to the
  # requester, and everything else is denied, including each call that returns credentials.
  # For another region, change it in each base_url and `aws`. For temporary credentials, add
  # `session_token_env: AWS_SESSION_TOKEN` to each `aws`.
  aws_s3:
    base_url: https://s3.us-east-1.amazonaws.com
    protocol: aws
    auth: aws_sigv4
    aws: {service: s3, region: us-east-1, access_key_id_env: AWS_ACCESS_KEY_ID, secret_access_key_env: AWS_SECRET_ACCESS_KEY}
    timeouts_ms: {read: 60000}
    allowed_methods: [GET, HEAD, POST, PUT, DELETE]
    allowed_operations:
      - {path: "/**", methods: [GET, HEAD]}
      - {path: "/{bucket}/{key...}"}
      - {path: "/{bucket}", methods: [POST], when: [{field: query.delete, present: true}]}
    denied_operations:
      - {path: "/**", when: [{field: query.session, present: true}]}   # returns credentials
      - {path: "/**", methods: [PUT], when: [{field: query.acl, present: true}]}
    approval:
      required_for:
        # The POST that starts a multipart upload sets the object's grants and retention.
        methods: [POST, DELETE]
        operations:
          # Every PUT except a part of a multipart upload, which has no effect until the POST that
          # completes it. A gate also applies when its field is missing or has the wrong type.
          - {path: "/**", methods: [PUT], when: [{field: query.uploadId, equals: ""}]}
          - {path: "/**", methods: [PUT], when: [{field: query.partNumber, lt: 1}]}
          - {path: "/**", methods: [PUT], when: [{field: query.tagging, present: true}]}
          - {path: "/**", methods: [PUT], when: [{field: query.retention, present: true}]}
          - {path: "/**", methods: [PUT], when: [{field: query.legal-hold, present: true}]}
      approvers: [requester]

  aws_dynamodb:
    base_url: https://dynamodb.us-east-1.amazonaws.com
    protocol: aws
    auth: aws_sigv4
    aws: {service: dynamodb, region: us-east-1, access_key_id_env: AWS_ACCESS_KEY_ID, secret_access_key_env: AWS_SECRET_ACCESS_KEY}
    allowed_methods: [POST]
    allowed_operations:
      - aws_operation: "Describe*"
      - aws_operation: "List*"
      - aws_operation: Query
      - aws_operation: Scan
      - aws_operation: "*GetItem*"
      - aws_operation: PutItem
      - aws_operation: UpdateItem
      - aws_operation: DeleteItem
      - aws_operation: "*WriteItem*"
    approval:
      required_for:
        operations:
          - aws_operation: PutItem
          - aws_operation: UpdateItem
          - aws_operation: DeleteItem
          - aws_operation: "*WriteItem*"
      approvers: [requester]

  aws_sqs:
    base_url: https://sqs.us-east-1.amazonaws.com
    protocol: aws
    auth: aws_sigv4
    aws: {service: sqs, region: us-east-1, access_key_id_env: AWS_ACCESS_KEY_ID, secret_access_key_env: AWS_SECRET_ACCESS_KEY}
    timeouts_ms: {read: 30000}
    allowed_methods: [POST]
    allowed_operations:
      - aws_operation: "Get*"
      - aws_operation: "List*"
      - aws_operation: ReceiveMessage
      - aws_operation: "SendMessage*"
      - aws_operation: "DeleteMessage*"
    approval:
      required_for:
        operations: [{aws_operation: "SendMessage*"}, {aws_operation: "DeleteMessage*"}]
      approvers: [requester]

  aws_ec2:
    base_url: https://ec2.us-east-1.amazonaws.com
    protocol: aws
    auth: aws_sigv4
    aws: {service: ec2, region: us-east-1, access_key_id_env: AWS_ACCESS_KEY_ID, secret_access_key_env: AWS_SECRET_ACCESS_KEY}
    timeouts_ms: {read: 60000}
    allowed_methods: [POST]
    allowed_operations:
      - aws_operation: "Describe*"
      - aws_operation: RunInstances
      - aws_operation: StartInstances
      - aws_operation: StopInstances
      - aws_operation: RebootInstances
    denied_operations:
      # These return pre-shared keys or user data, which often contains credentials.
      - aws_operation: DescribeVpnConnections
      - aws_operation: DescribeInstanceAttribute
      - aws_operation: DescribeLaunchTemplateVersions
      - aws_operation: DescribeSpotFleetRequests
      - aws_operation: DescribeSpotInstanceRequests
    approval:
      required_for:
        operations:
          - aws_operation: RunInstances
          - aws_operation: StartInstances
          - aws_operation: StopInstances
          - aws_operation: RebootInstances
      approvers: [requester]

  # Most other STS operations return credentials.
  aws_sts:
    base_url: https://sts.us-east-1.amazonaws.com
    protocol: aws
    auth: aws_sigv4
    aws: {service: sts, region: us-east-1, access_key_id_env: AWS_ACCESS_KEY_ID, secret_access_key_env: AWS_SECRET_ACCESS_KEY}
    allowed_methods: [POST]
    allowed_operations:
      - aws_operation: GetCallerIdentity
