apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: databases}
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: 10.120.16.0/20} # infra/ puts its own range here
      ports: [{port: 5432}, {port: 6378}] # Cloud SQL; Memorystore with TLS
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: google-apis}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [dispatcher, tiler, inference, api, expire]}]}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: 169.254.169.254/32} # Workload Identity's tokens, under Dataplane V2
      ports: [{port: 80}]
    - to:
        - ipBlock: {cidr: 199.36.153.8/30} # where infra/network.tf points *.googleapis.com
      ports: [{port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [api, methylation]}]}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: # Google's load balancers and their health checks
        - ipBlock: {cidr: 35.191.0.0/16}
        - ipBlock: {cidr: 130.211.0.0/22}
      ports: [{port: 8080}]
  egress:
    - to: # the identity provider and the webhook
        - ipBlock: {cidr: 0.0.0.0/0}
      ports: [{port: 443}]
