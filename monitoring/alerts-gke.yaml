# These need the pods of k8s/, or Google's own metrics.
groups:
  - name: cytotriage-gke
    rules:
      - alert: WebServiceMissing
        expr: |
          absent(up{job="cytotriage", pod=~"api-.*"} == 1)
            or absent(up{job="cytotriage", pod=~"methylation-.*"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No pod of the API, or none of the methylation service, is running.
          runbook: docs/runbooks.md#webservicemissing
      - alert: EventsLost
        expr: |
          sum(increase(cytotriage_scans_recorded_total{source="listing"}[1h]))
            / (sum(increase(cytotriage_scans_recorded_total[1h])) >= 5) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most uploads are found by listing the bucket, and not by their events.
          runbook: docs/runbooks.md#eventslost
      - alert: DeadLetters
        expr: max(pubsub_googleapis_com:subscription_num_undelivered_messages{subscription_id="dead-letters"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pub/Sub gave up delivering an upload's event.
          runbook: docs/runbooks.md#deadletters
