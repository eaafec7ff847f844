# GKE, with inference on spot NVIDIA L4 nodes, of which there are none while nothing awaits scoring.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cytotriage
resources:
  - ../../base
components:
  - ../../google
  - ../../keda
patches:
  - path: inference.yaml
    target: {kind: Deployment, name: inference}
  - target: {kind: ScaledObject, name: inference}
    patch: |
      - {op: replace, path: /spec/minReplicaCount, value: 0}
      - {op: replace, path: /spec/maxReplicaCount, value: 4}
      - {op: replace, path: /spec/triggers/0/metadata/targetQueryValue, value: "32"}
      # A node takes minutes to come, so one is kept through the pauses of a scanner's run.
      - {op: add, path: /spec/cooldownPeriod, value: 900}
