# What every cluster has. An overlay adds the way in, the image, the Secrets and the laboratory's own settings.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cytotriage
resources:
  - namespace.yaml
  - accounts.yaml
  - migrate.yaml
  - expire.yaml
  - services.yaml
  - disruption.yaml
  - web.yaml
  - network.yaml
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
