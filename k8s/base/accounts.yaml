# infra/ ties each to its Google identity.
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
