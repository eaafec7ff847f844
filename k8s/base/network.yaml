# Whatever is not allowed here or in an overlay is dropped. No service calls another.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dns-and-metrics-only}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
      ports: [{port: 9400}]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
