# HL7 over MLLP between the API and a laboratory system on a private network. infra/ adds this, with the addresses.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - lis.yaml
patches:
  - target: {kind: Deployment, name: api}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: mllp, containerPort: 2575}}
