# Keeps slides and work in two volumes, in place of buckets. User 10001 must be able to write to both.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - claims.yaml
configMapGenerator:
  - name: settings
    behavior: merge
    literals:
      - CYTOTRIAGE_BUCKET=/mnt/slides
      - CYTOTRIAGE_WORK_BUCKET=/mnt/work
patches:
  - target: {kind: Deployment, name: dispatcher|tiler|api}
    patch: |
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: slides, persistentVolumeClaim: {claimName: slides}}}
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: slides, mountPath: /mnt/slides}}
  - target: {kind: Deployment, name: dispatcher|tiler|inference}
    patch: |
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: work, persistentVolumeClaim: {claimName: work}}}
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: work, mountPath: /mnt/work}}
  - target: {kind: CronJob, name: expire}
    patch: |
      - {op: add, path: /spec/jobTemplate/spec/template/spec/volumes/-, value: {name: slides, persistentVolumeClaim: {claimName: slides}}}
      - {op: add, path: /spec/jobTemplate/spec/template/spec/containers/0/volumeMounts/-, value: {name: slides, mountPath: /mnt/slides}}
      - {op: add, path: /spec/jobTemplate/spec/template/spec/volumes/-, value: {name: work, persistentVolumeClaim: {claimName: work}}}
      - {op: add, path: /spec/jobTemplate/spec/template/spec/containers/0/volumeMounts/-, value: {name: work, mountPath: /mnt/work}}
