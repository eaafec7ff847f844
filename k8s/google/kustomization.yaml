# What GKE adds. infra/'s output `kustomization` then adds the images, the Secrets, the identities and the settings.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ingress.yaml
  - network.yaml
  - monitoring.yaml
patches:
  - path: spot.yaml
    target: {kind: Deployment, name: tiler|inference}
  - target: {kind: NetworkPolicy, name: dns-and-metrics-only}
    patch: |
      - {op: replace, path: /spec/ingress/0/from/0/namespaceSelector/matchLabels/kubernetes.io~1metadata.name, value: gmp-system}
