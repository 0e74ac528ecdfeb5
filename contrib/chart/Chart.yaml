apiVersion: v2
name: nodegroups
description: A Kubernetes node autoscaler for any cloud, and a drop-in for the Cluster Autoscaler
type: application
version: 0.1.0
appVersion: 0.1.0
