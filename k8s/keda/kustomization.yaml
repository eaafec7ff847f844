# Scales the workers with their queues. It needs KEDA, and a Secret named keda with the database's URL as `connection`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scaling.yaml
