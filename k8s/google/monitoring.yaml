# For Google's managed Prometheus, which gives each series this name as its `job`.
apiVersion: monitoring.googleapis.com/v1
kind: PodMonitoring
metadata: {name: cytotriage}
spec:
  selector: {matchExpressions: [{key: app, operator: NotIn, values: [migrate, expire]}]}
  endpoints:
    - {port: metrics, interval: 30s}
