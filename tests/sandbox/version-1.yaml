# Frozen: every key of version 1, as it was released. It must always load. Do not edit it.
version: 1
name: Every key
duration: 40m
startsAt: 8h
seed: 7
nodeReadyTime: 5s
podShutdownTime: 2s
groups:
  - name: web
    minSize: 1
    maxSize: 5
    size: 1
    cpu: 4
    memoryGiB: 16
    arch: amd64
    zone: b
    labels: {team: shop}
    bootTime: 30s
    price: 0.2
    spot: true
  - {name: gpu, cpu: 8, memoryGiB: 32, gpus: 1, taints: ["nvidia.com/gpu=yes:NoSchedule"], price: 1}
start:
  dump: version-1-dump.yaml
  groups:
    - {name: old, minSize: 0, maxSize: 3, price: 0.5, bootTime: 1m}
manifests:
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}
daemonSets:
  - {name: logs, cpu: 100m, memory: 64Mi}
workloads:
  - name: shop
    cpu: 1
    memory: 1Gi
    annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}
    spec: {priorityClassName: high, nodeSelector: {team: shop}}
    replicas: {0: 2, 10m: 8, 15m: 2}
    ramp: 5m
    maxUnavailable: 50%
  - {name: store/cart, replicas: 1}
jobs:
  - {name: train, gpus: 1, at: 1m, every: 30m, pods: 2, parallelism: 1, runTime: 2m}
faults:
  - {kind: out-of-capacity, group: web, at: 4m, for: 1m}
  - {kind: preempt, group: web, machines: 1, at: 20m}
  - {kind: restart, at: 22m}
chapters:
  - {at: 10m, story: the peak}
settings:
  - name: cheap
    flags: [--expander=price]
    config: {version: 1, pools: [{name: all, groups: ["*"]}]}
