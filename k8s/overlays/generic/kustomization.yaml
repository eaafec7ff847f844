# For any Kubernetes. Copy this folder to k8s/overlays/site, which git ignores, and fill it in as docs/deploy.md says.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cytotriage
resources:
  - ../../base
  - ingress.yaml
  - network.yaml
components: [] # ../../shared-folder in place of S3; ../../keda in place of `replicas`
images:
  - {name: cytotriage, newName: registry.lab.example/cytotriage, newTag: "1"}
replicas:
  - {name: tiler, count: 2}
  - {name: inference, count: 2}
  - {name: aggregator, count: 1}
configMapGenerator:
  - name: settings # any option of `cytotriage run`
    behavior: merge
    literals:
      - CYTOTRIAGE_PUBLIC_URL=https://cytotriage.lab.example
      - CYTOTRIAGE_TIME_ZONE=Europe/Vienna
      - CYTOTRIAGE_BUCKET=s3://lab-slides
      - CYTOTRIAGE_WORK_BUCKET=s3://lab-work
      - AWS_ENDPOINT_URL=https://s3.lab.example
      - AWS_CA_BUNDLE=/etc/cytotriage/ca.pem
secretGenerator:
  - name: connections
    literals:
      - CYTOTRIAGE_DATABASE_URL=postgresql://cytotriage:PASSWORD@postgres.lab.example:5432/cytotriage?sslmode=verify-full&sslrootcert=/etc/cytotriage/ca.pem
      - CYTOTRIAGE_REDIS_URL=rediss://:PASSWORD@redis.lab.example:6379/0?ssl_ca_certs=/etc/cytotriage/ca.pem
      - AWS_ACCESS_KEY_ID=KEY
      - AWS_SECRET_ACCESS_KEY=SECRET
  - name: authorities # who signed the certificates of those three servers
    files: [ca.pem]
  - name: tls # the dashboard's certificate
    type: kubernetes.io/tls
    files: [tls.crt=chain.pem, tls.key=key.pem]
  - name: sign-in # CYTOTRIAGE_OIDC_*. With none, people sign in with passwords.
    literals: []
  - name: api # the settings of the webhook and HL7
    literals: []
  - name: api-files # for the API to find in /etc/lab, such as the report's profile and logo
    files: []
