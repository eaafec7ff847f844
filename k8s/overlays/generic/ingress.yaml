# For the cluster's default ingress class. docs/deploy.md lists what its controller must allow.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  tls:
    - {hosts: [cytotriage.lab.example], secretName: tls}
  rules:
    - host: cytotriage.lab.example
      http:
        paths:
          - path: /cytotriage.v1.MethylationService/
            pathType: Prefix
            backend: {service: {name: methylation, port: {name: web}}}
          - path: /
            pathType: Prefix
            backend: {service: {name: api, port: {name: web}}}
