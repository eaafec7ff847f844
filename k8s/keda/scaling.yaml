# The backlog is counted in the database, running tasks included. Redis's lists do not show those.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: database}
spec:
  secretTargetRef:
    - {parameter: connection, name: keda, key: connection}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: tiler}
spec:
  scaleTargetRef: {name: tiler}
  minReplicaCount: 1
  maxReplicaCount: 16
  triggers:
    - type: postgresql
      authenticationRef: {name: database}
      metadata:
        query: SELECT count(*) FROM tasks WHERE queue = 'tiler' AND state IN ('queued', 'running')
        targetQueryValue: "8"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: inference}
spec:
  scaleTargetRef: {name: inference}
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: postgresql
      authenticationRef: {name: database}
      metadata:
        query: SELECT count(*) FROM tasks WHERE queue = 'inference' AND state IN ('queued', 'running')
        targetQueryValue: "8"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: aggregator}
spec:
  scaleTargetRef: {name: aggregator}
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: postgresql
      authenticationRef: {name: database}
      metadata:
        query: SELECT count(*) FROM tasks WHERE queue = 'aggregator' AND state IN ('queued', 'running')
        targetQueryValue: "8"
