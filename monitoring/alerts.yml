# Prometheus alert rules for lock-core. docs/operations.md says what to do about each.
groups:
  - name: locks
    rules:
      - alert: LockLost
        # The second half catches a loss before a new process's first scrape.
        expr: |
          sum by (job, template, reason) (
            increase(lock_losses_total[10m]) > 0
            or (lock_losses_total > 0 unless last_over_time(lock_losses_total[1h] offset 10m))
          )
        labels:
          severity: critical
        annotations:
          summary: "A lock {{ $labels.template }} was lost ({{ $labels.reason }})"
          description: >-
            Work under it was cut short, or overlapped with another holder's.
            The log line "lock lost" has the lock's name.

      - alert: LockCallsFailing
        # Busy is left out: for a job that runs on one replica it is the normal outcome.
        expr: |
          sum by (job, template) (rate(lock_calls_total{outcome=~"unavailable|failed|shed"}[5m]))
            / sum by (job, template) (rate(lock_calls_total[5m]))
            > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls for {{ $labels.template }} fail"
          description: >-
            Split lock_calls_total by outcome. For unavailable or failed run `lockctl doctor`;
            shed means that more callers wait than max_waiters allows.

      - alert: LockWaitsLong
        expr: |
          histogram_quantile(0.99, sum by (job, template, le) (rate(lock_wait_seconds_bucket[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The slowest 1% of calls for {{ $labels.template }} wait {{ $value | humanizeDuration }}"
          description: "`lockctl list` shows which names have waiters, and who holds them."

      - alert: LockHeldTooLong
        # Counted while the hold goes on; lock_hold_seconds only hears of one that has ended.
        expr: |
          sum by (job, template) (increase(lock_long_holds_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "A lock {{ $labels.template }} was held longer than warn_after"
          description: "`lockctl list` shows the holder's host and process. Look there for a stuck call."

      - alert: LockRenewalsFailing
        expr: |
          sum by (job, template) (increase(lock_renewal_failures_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Renewals of {{ $labels.template }} keep failing"
          description: "A lock is lost if this lasts for its whole lease. Run `lockctl doctor`."
