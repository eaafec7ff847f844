apiVersion: apps/v1
kind: Deployment
metadata: {name: inference}
spec:
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1} # a rollout must not wait for a spare GPU
  template:
    spec:
      nodeSelector:
        cloud.google.com/gke-accelerator: nvidia-l4
        cloud.google.com/gke-spot: "true"
      tolerations:
        - {key: cloud.google.com/gke-spot, operator: Equal, value: "true", effect: NoSchedule}
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: main
          image: cytotriage-gpu
          env:
            - {name: CYTOTRIAGE_DEVICE, value: gpu}
          resources: # Not measured. The pod has its node to itself, so it is given most of it.
            requests: {cpu: "3", memory: 10Gi, ephemeral-storage: 5Gi}
            limits: {memory: 10Gi, ephemeral-storage: 5Gi, nvidia.com/gpu: 1}
