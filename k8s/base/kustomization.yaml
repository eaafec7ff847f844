# infra/'s output `kustomization` adds the images, the Secrets, the identities and the project's own settings.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cytotriage
resources:
  - namespace.yaml
  - accounts.yaml
  - migrate.yaml
  - expire.yaml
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
# The CronJob's pod is the migration's, with its own name as its command and its identity.
replacements:
  - source: {kind: Job, name: migrate, fieldPath: spec.template.spec}
    targets:
      - select: {kind: CronJob, name: expire}
        fieldPaths: [spec.jobTemplate.spec.template.spec]
  - source: {kind: CronJob, name: expire}
    targets:
      - select: {kind: CronJob, name: expire}
        fieldPaths:
          - spec.jobTemplate.spec.template.spec.containers.0.args.0
          - spec.jobTemplate.spec.template.spec.serviceAccountName
        options: {create: true}
