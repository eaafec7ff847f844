# The services wait until this has run.
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    metadata: {labels: {app: migrate}}
    spec:
      restartPolicy: Never
      containers:
        - name: main
          args: [migrate]
          resources:
            requests: {cpu: 250m, memory: 256Mi, ephemeral-storage: 1Gi}
            limits: {memory: 1Gi, ephemeral-storage: 1Gi}
