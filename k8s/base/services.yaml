# patches/ has what they share. A request covers the peak memory in docs/benchmarks.md, and a limit at least twice
# that, since real scans are larger. There is no CPU limit: throttling would only make a task longer.
apiVersion: apps/v1
kind: Deployment
metadata: {name: dispatcher}
spec:
  replicas: 2
  selector: {matchLabels: {app: dispatcher}}
  template:
    metadata: {labels: {app: dispatcher}}
    spec:
      serviceAccountName: dispatcher
      containers:
        - name: main
          args: [run, dispatcher]
          resources: # It reads every bundle as it starts. `doctor`, which runs them, and the other commands run here too.
            requests: {cpu: 250m, memory: 320Mi, ephemeral-storage: 1Gi}
            limits: {memory: 2Gi, ephemeral-storage: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tiler}
spec:
  selector: {matchLabels: {app: tiler}}
  template:
    metadata: {labels: {app: tiler}}
    spec:
      serviceAccountName: tiler
      containers:
        - name: main
          args: [run, tiler]
          resources: # The disk is for --cache-gib.
            requests: {cpu: 1500m, memory: 768Mi, ephemeral-storage: 21Gi}
            limits: {memory: 2Gi, ephemeral-storage: 22Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: inference}
spec:
  selector: {matchLabels: {app: inference}}
  template:
    metadata: {labels: {app: inference}}
    spec:
      serviceAccountName: inference
      containers:
        - name: main
          args: [run, inference]
          resources: # Measured: 310 MiB more for each CNN4 bundle. It holds two, and four while new ones take over.
            requests: {cpu: 1500m, memory: 1Gi, ephemeral-storage: 1Gi}
            limits: {memory: 3Gi, ephemeral-storage: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: aggregator}
spec:
  selector: {matchLabels: {app: aggregator}}
  template:
    metadata: {labels: {app: aggregator}}
    spec:
      serviceAccountName: aggregator
      containers:
        - name: main
          args: [run, aggregator]
          resources:
            requests: {cpu: 250m, memory: 320Mi, ephemeral-storage: 1Gi}
            limits: {memory: 1Gi, ephemeral-storage: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      serviceAccountName: api
      containers:
        - name: main
          args: [run, api]
          # Measured: 260 MiB with small slides, to which large ones add a cache of 256.
          resources: # The disk is for --cache-gib, and for a submitted slide of up to 50 GB.
            requests: {cpu: 500m, memory: 768Mi, ephemeral-storage: 21Gi}
            limits: {memory: 2Gi, ephemeral-storage: 75Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: methylation}
spec:
  selector: {matchLabels: {app: methylation}}
  template:
    metadata: {labels: {app: methylation}}
    spec:
      serviceAccountName: methylation
      containers:
        - name: main
          args: [run, methylation]
          resources: # Measured: 240 MiB, and 610 after a sample of 937,000 probes. A message may hold several.
            requests: {cpu: 250m, memory: 768Mi, ephemeral-storage: 1Gi}
            limits: {memory: 3Gi, ephemeral-storage: 1Gi}
