# For a cluster or `serve`, scraped as the job `cytotriage`. Each `for` is in minutes, as infra/alerts.tf reads it.
groups:
  - name: cytotriage
    rules:
      - alert: NoMetrics
        expr: absent(cytotriage_database_up)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No dispatcher, or no `serve`, is reporting. The other alerts are blind.
          runbook: docs/runbooks.md#nometrics
      - alert: DatabaseDown
        expr: max(cytotriage_database_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The database does not answer.
          runbook: docs/runbooks.md#databasedown
      - alert: ServiceDown
        expr: up{job="cytotriage"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A service does not answer.
          runbook: docs/runbooks.md#servicedown
      - alert: SlideStuck
        expr: max(cytotriage_oldest_unfinished_scan_seconds) > 1800
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A scan has waited half an hour for its result.
          runbook: docs/runbooks.md#slidestuck
      - alert: ScanFailed
        expr: max(cytotriage_scans{state="failed"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A scan's analysis has failed, and will not be tried again unless someone asks.
          runbook: docs/runbooks.md#scanfailed
      - alert: ScanHeld
        expr: max(cytotriage_scans{state="held"}) > 0
        for: 240m
        labels: {severity: warning}
        annotations:
          summary: Scans have waited four hours for someone to check their accession.
          runbook: docs/runbooks.md#scanheld
      - alert: TasksRepeated
        expr: sum by (reason) (increase(cytotriage_task_setbacks_total[30m])) > 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Many tasks have to be run again.
          runbook: docs/runbooks.md#tasksrepeated
      - alert: ApiErrors
        expr: |
          sum(rate(cytotriage_api_seconds_count{code=~"internal|unavailable"}[10m]))
            / sum(rate(cytotriage_api_seconds_count[10m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of calls to the API fail.
          runbook: docs/runbooks.md#apierrors
      - alert: ReportUndelivered
        expr: max by (channel) (cytotriage_oldest_undelivered_announcement_seconds) > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A released report has not reached the laboratory's system in ten minutes.
          runbook: docs/runbooks.md#reportundelivered
      - alert: ReportStopped
        expr: max by (channel) (cytotriage_stopped_announcements) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A released report was rejected or is held, and needs a person.
          runbook: docs/runbooks.md#reportstopped
      - alert: OrderDisputed
        expr: max(cytotriage_disputed_orders) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: One accession was ordered for two patients.
          runbook: docs/runbooks.md#orderdisputed
      - alert: OrderRefused
        expr: max(cytotriage_refused_orders) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An order from the laboratory's system was refused in the last day.
          runbook: docs/runbooks.md#orderrefused
      - alert: UploaderSilent
        expr: min by (scanner) (cytotriage_uploader_heartbeat_age_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A scanner's uploader has sent no heartbeat for ten minutes.
          runbook: docs/runbooks.md#uploadersilent
      - alert: UploaderProblem
        expr: max by (scanner) (cytotriage_uploader_reported_problem) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A scanner's uploader reports a problem.
          runbook: docs/runbooks.md#uploaderproblem
      - alert: UploaderBehind
        expr: max by (scanner) (cytotriage_uploader_reported_oldest_pending_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A slide has lain on a scanner's PC for an hour.
          runbook: docs/runbooks.md#uploaderbehind
      - alert: ScannerIdle
        expr: |
          (
            min by (scanner) (cytotriage_uploader_heartbeat_age_seconds) < 600
            unless sum by (scanner) (increase(cytotriage_calls_total[24h])) > 0
          ) and on () (day_of_week() >= 2 <= 5)
        for: 60m
        labels: {severity: warning}
        annotations:
          summary: A scanner whose uploader runs has given no result for a whole working day.
          runbook: docs/runbooks.md#scanneridle
      - alert: TooManyNegatives
        expr: |
          sum by (scanner) (increase(cytotriage_calls_total{call="negative"}[24h]))
            / (sum by (scanner) (increase(cytotriage_calls_total[24h])) >= 50) > 0.9
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: Over 90% of a scanner's results in a day are negative.
          runbook: docs/runbooks.md#toomanynegatives
      - alert: TooManyUnsatisfactory
        expr: |
          sum by (scanner) (increase(cytotriage_calls_total{call="unsatisfactory"}[24h]))
            / (sum by (scanner) (increase(cytotriage_calls_total[24h])) >= 50) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over 20% of a scanner's results in a day are unsatisfactory.
          runbook: docs/runbooks.md#toomanyunsatisfactory
