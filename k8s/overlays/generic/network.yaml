apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: servers}
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to: # PostgreSQL, Redis and S3, in this cluster or on a private network. Narrow it to their addresses.
        - namespaceSelector: {}
        - ipBlock: {cidr: 10.0.0.0/8}
        - ipBlock: {cidr: 172.16.0.0/12}
        - ipBlock: {cidr: 192.168.0.0/16}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [api, methylation]}]}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8080}] # from wherever the ingress controller runs; the services ask for the sign-in
  egress:
    - ports: [{port: 443}] # the identity provider and the webhook
