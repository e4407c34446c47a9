# Prometheus alert rules for Holdpoint. List this file under rule_files in prometheus.yml.
groups:
  - name: holdpoint
    rules:
      # Every replica reports the same ledger-wide gauges, so the rules take their maximum.
      - alert: HoldpointUnknownOutcome
        expr: max by (job) (holdpoint_approvals_unknown) > 0
        for: 2m # an API with idempotency_header is resent automatically
        labels: {severity: page}
        annotations:
          summary: An approved call may or may not have reached its API. Check the API, then resolve the approval.
      - alert: HoldpointApprovalWaiting
        expr: max by (job) (holdpoint_approvals_oldest_pending_age_seconds) > 900
        labels: {severity: ticket}
        annotations:
          summary: An approval has been pending for more than 15 minutes.
      - alert: HoldpointSendFailed
        expr: sum by (job) (increase(holdpoint_approval_events_total{event="failed"}[10m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: An approved call could not be sent.
      - alert: HoldpointLedgerDown
        expr: holdpoint_ledger_up == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The ledger is unavailable, so gated calls are refused.
      - alert: HoldpointLedgerDamaged
        expr: holdpoint_ledger_damaged_reads_total > 0
        labels: {severity: page}
        annotations:
          summary: A ledger row was changed outside the gateway. Run holdpoint ledger verify.
      - alert: HoldpointReloadRefused
        expr: holdpoint_last_reload_failed == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: The configuration on disk is invalid, and the next start will fail.
      - alert: HoldpointDenialsHigh
        expr: |
          sum by (job, api) (rate(holdpoint_calls_total{verdict="deny"}[5m]))
            / sum by (job, api) (rate(holdpoint_calls_total[5m])) > 0.5
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: More than half of the calls to this API are denied. The call log has the reasons.
      - alert: HoldpointUpstreamFailing
        expr: |
          sum by (job, api) (rate(holdpoint_upstream_failures_total[5m]))
            / sum by (job, api) (rate(holdpoint_calls_total{verdict="allow"}[5m])) > 0.1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: More than 10% of the allowed calls to this API get no complete response.
      - alert: HoldpointCallLogDropping
        expr: increase(holdpoint_call_log_dropped_lines_total[10m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: The call log is losing lines. Check its disk or its reader.
