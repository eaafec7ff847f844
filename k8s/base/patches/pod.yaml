# What every pod has.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named cytotriage would set CYTOTRIAGE_PORT
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          image: cytotriage
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: connections}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: authorities, mountPath: /etc/cytotriage, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: authorities, secret: {secretName: authorities}}
