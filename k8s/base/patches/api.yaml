# Only the API speaks to the laboratory's other systems.
- {op: add, path: /spec/template/spec/containers/0/envFrom/-, value: {secretRef: {name: api}}}
- {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: lab, mountPath: /etc/lab, readOnly: true}}
- {op: add, path: /spec/template/spec/volumes/-, value: {name: lab, secret: {secretName: api-files}}}
