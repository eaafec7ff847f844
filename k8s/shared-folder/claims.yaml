# Set each size, and a storage class that many nodes can mount at once, such as NFS or CephFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: slides}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 10Ti}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: work}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 50Gi}}
