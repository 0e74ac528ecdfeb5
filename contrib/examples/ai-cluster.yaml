# yaml-language-server: $schema=../schemas/scenario.json
# Inference, gang-scheduled training and queued fine-tuning share GPUs that are claimed as devices.
# What does it cost to have room ready for the morning's rush on inference?
version: 1
name: An AI cluster
duration: 5h
startsAt: 7h

groups:
  - name: l4
    cpu: 16
    memoryGiB: 64
    price: 1.6
    bootTime: 4m
    devices: driver=gpu.nvidia.com count=2 productName=L4 capacity:memory=24Gi
    driverTime: 30s
  - name: h100
    cpu: 96
    memoryGiB: 1024
    price: 40
    bootTime: 6m
    labels: {team: research}
    devices: driver=gpu.nvidia.com count=8 productName=H100 capacity:memory=80Gi
    driverTime: 30s

workloads:
  - name: chat
    cpu: 4
    memory: 16Gi
    devices: {class: gpu.nvidia.com, selector: 'device.attributes["gpu.nvidia.com"].productName == "L4"'}
    replicas: {0h: 2, 2h: 8, 4h: 2}

jobs:
  - name: pretrain
    cpu: 64
    devices: {class: gpu.nvidia.com, count: 8}
    pods: 4
    gang: true
    at: 30m
    runTime: 90m
  # The quota has no room for this one until pretrain has ended, so nothing is bought for it meanwhile.
  - name: fine-tune
    cpu: 32
    devices: {class: gpu.nvidia.com, count: 4}
    pods: 4
    provisioningClass: best-effort-atomic-scale-up
    at: 1h45m
    runTime: 40m

manifests:
  - apiVersion: autoscaling.x-k8s.io/v1alpha1
    kind: CapacityQuota
    metadata: {name: research}
    spec:
      selector: {matchLabels: {team: research}}
      limits: {resources: {nodes: 5}}
  - apiVersion: autoscaling.x-k8s.io/v1beta1
    kind: CapacityBuffer
    metadata:
      name: rush
      annotations: {nodegroups/schedule: "50 8 * * *", nodegroups/duration: 10m}
    spec:
      scalableRef: {apiGroup: apps, kind: Deployment, name: chat}
      replicas: 6

settings:
  - name: no headroom
    flags: [--enable-provisioning-requests, --capacity-quotas-enabled]
  - name: headroom for the rush
    flags:
      - --enable-provisioning-requests
      - --capacity-quotas-enabled
      - --capacity-buffer-controller-enabled
      - --capacity-buffer-pod-injection-enabled
