# yaml-language-server: $schema=../schemas/scenario.json
# GPU machines exist only while something trains. Is it worth keeping them between runs?
version: 1
name: GPUs from zero
duration: 8h
startsAt: 9h

groups:
  - {name: general, cpu: 4, memoryGiB: 16, price: 0.192, minSize: 1, bootTime: 90s}
  - name: gpu
    cpu: 8
    memoryGiB: 32
    gpus: 1
    price: 0.752
    bootTime: 4m
    taints: ["nvidia.com/gpu=present:NoSchedule"]

workloads:
  - {name: notebooks, cpu: 1, memory: 4Gi, replicas: 3}

jobs:
  - {name: train, cpu: 6, memory: 24Gi, gpus: 1, at: 1h, every: 1h, pods: 4, runTime: 25m}

settings:
  - name: default rules
  - name: keep GPUs warm
    config:
      version: 1
      overrides:
        - {groups: [gpu], scaleDownUnneededTime: 45m}
