apiVersion: v1
kind: Service
metadata:
  name: lis
  annotations: {networking.gke.io/load-balancer-type: Internal}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local # keeps the sender's address, for the policy below
  selector: {app: api}
  ports:
    - {name: mllp, port: 2575, targetPort: mllp}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: lis}
spec:
  podSelector: {matchLabels: {app: api}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - ipBlock: {cidr: 192.0.2.0/24}
      ports: [{port: 2575}]
  egress:
    - to:
        - ipBlock: {cidr: 192.0.2.0/24}
