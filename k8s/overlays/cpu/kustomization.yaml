# GKE, with inference on CPUs, which is all that the shipped model needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cytotriage
resources:
  - ../../base
components:
  - ../../google
  - ../../keda
patches:
  - target: {kind: Deployment, name: inference}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/env, value: [{name: CYTOTRIAGE_DEVICE, value: cpu}]}
