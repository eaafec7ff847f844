# infra/'s output `kustomization` adds the images, the Secrets, the identities and the project's own settings.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cytotriage
resources:
  - namespace.yaml
  - accounts.yaml
  - migrate.yaml
  - services.yaml
  - scaling.yaml
  - disruption.yaml
  - ingress.yaml
  - network.yaml
  - monitoring.yaml
configMapGenerator:
  - name: settings
    literals:
      - CYTOTRIAGE_HOST=0.0.0.0
      - CYTOTRIAGE_METRICS_PORT=9400
      - CYTOTRIAGE_THREADS=2 # as the memory was measured; the default would count the node's cores
      - CYTOTRIAGE_CACHE=/tmp/cache
patches:
  - path: patches/pod.yaml
    target: {kind: Deployment|Job}
  - path: patches/probes.yaml
    target: {kind: Deployment}
  - path: patches/web.yaml
    target: {kind: Deployment, name: api|methylation}
  - path: patches/api.yaml
    target: {kind: Deployment, name: api}
  - path: patches/spot.yaml
    target: {kind: Deployment, name: tiler|inference}
