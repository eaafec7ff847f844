# Workers have none: a task that is interrupted runs again.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: dispatcher}
spec:
  selector: {matchLabels: {app: dispatcher}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: api}
spec:
  selector: {matchLabels: {app: api}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: methylation}
spec:
  selector: {matchLabels: {app: methylation}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
