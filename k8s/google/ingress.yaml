# HTTPS from the allowed addresses only. The services themselves ask for the sign-in. infra/ingress.tf makes the
# address, the certificate map and the two policies that are named cytotriage here.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: web
  annotations: {networking.gke.io/certmap: cytotriage}
spec:
  gatewayClassName: gke-l7-global-external-managed
  addresses:
    - {type: NamedAddress, value: cytotriage}
  listeners:
    - {name: https, protocol: HTTPS, port: 443}
---
apiVersion: networking.gke.io/v1
kind: GCPGatewayPolicy
metadata: {name: web}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: web}
  default: {sslPolicy: cytotriage}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs:
    - {name: web}
  rules:
    - matches:
        - path: {type: PathPrefix, value: /cytotriage.v1.MethylationService/}
      backendRefs:
        - {name: methylation, port: 8080}
    - matches:
        - path: {type: PathPrefix, value: /}
      backendRefs:
        - {name: api, port: 8080}
---
apiVersion: networking.gke.io/v1
kind: HealthCheckPolicy
metadata: {name: api}
spec:
  targetRef: {group: "", kind: Service, name: api}
  default:
    config:
      type: HTTP
      httpHealthCheck: {portSpecification: USE_SERVING_PORT, requestPath: /healthz}
---
apiVersion: networking.gke.io/v1
kind: GCPBackendPolicy
metadata: {name: api}
spec:
  targetRef: {group: "", kind: Service, name: api}
  default:
    securityPolicy: cytotriage
    connectionDraining: {drainingTimeoutSec: 30} # by default a leaving pod's calls get no time to end
    timeoutSec: 3600 # a submitted slide is one request
    logging: {enabled: false} # a sign-in link's address is a secret
---
apiVersion: networking.gke.io/v1
kind: HealthCheckPolicy
metadata: {name: methylation}
spec:
  targetRef: {group: "", kind: Service, name: methylation}
  default:
    config:
      type: HTTP
      httpHealthCheck: {portSpecification: USE_SERVING_PORT, requestPath: /healthz}
---
apiVersion: networking.gke.io/v1
kind: GCPBackendPolicy
metadata: {name: methylation}
spec:
  targetRef: {group: "", kind: Service, name: methylation}
  default:
    securityPolicy: cytotriage
    connectionDraining: {drainingTimeoutSec: 30}
    timeoutSec: 3600
    logging: {enabled: false}
