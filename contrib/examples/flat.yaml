# yaml-language-server: $schema=../schemas/scenario.json
# Internal services whose load goes nowhere: their autoscalers add a few replicas, and take them away again.
version: 1
name: A flat load
duration: 12h

groups:
  - {name: general-4, cpu: 4, memoryGiB: 16, price: 0.192, maxSize: 50, size: 22, bootTime: 90s}
  - {name: general-16, cpu: 16, memoryGiB: 64, price: 0.768, maxSize: 50, bootTime: 90s}
  - {name: compute-8, cpu: 8, memoryGiB: 16, price: 0.34, maxSize: 50, bootTime: 90s}
  - {name: memory-8, cpu: 8, memoryGiB: 64, price: 0.504, maxSize: 50, bootTime: 90s}

daemonSets:
  - {name: logs, cpu: 100m, memory: 200Mi}

workloads:
  - name: api
    cpu: 1
    memory: 1500Mi
    replicas: {0h: 40, 1h: 43, 2h: 39, 3h: 42, 4h: 40, 5h: 44, 6h: 41, 7h: 38, 8h: 42, 9h: 40, 10h: 43, 11h: 40}
    maxUnavailable: 20%
  - name: workers
    cpu: 500m
    memory: 2Gi
    replicas: {0h: 24, 1h30m: 22, 3h30m: 26, 5h30m: 23, 7h30m: 25, 9h30m: 22}
    maxUnavailable: 2
  - name: search
    cpu: 1
    memory: 7Gi
    replicas: 10
    maxUnavailable: 1

settings:
  - name: default rules
  - name: optimize for cost
    flags: [--optimize=cost]
  - name: optimize for calm
    flags: [--optimize=calm]
