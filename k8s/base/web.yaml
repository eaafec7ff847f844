# An ingress sends /cytotriage.v1.MethylationService/ to the second, and all else to the first.
apiVersion: v1
kind: Service
metadata: {name: api}
spec:
  selector: {app: api}
  ports:
    - {name: web, port: 8080, targetPort: web, appProtocol: kubernetes.io/h2c} # gRPC needs HTTP/2
---
apiVersion: v1
kind: Service
metadata: {name: methylation}
spec:
  selector: {app: methylation}
  ports:
    - {name: web, port: 8080, targetPort: web, appProtocol: kubernetes.io/h2c}
