# Each can be tied to an identity of its own. On Google Cloud, infra/ does that.
apiVersion: v1
kind: ServiceAccount
metadata: {name: dispatcher}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tiler}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: inference}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: aggregator}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: api}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: methylation}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: expire}
