# Their tasks take seconds, and are handed back within a spot node's notice. The cluster's autoscaler adds the
# cheaper spot nodes first, and steady ones when there are none to be had.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 15
      tolerations:
        - {key: cloud.google.com/gke-spot, operator: Equal, value: "true", effect: NoSchedule}
