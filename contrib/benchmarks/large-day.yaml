# The web service's day with eight times the pods, for timing `autoscaler simulate`.
version: 1
name: A day of 200 nodes
duration: 24h

groups:
  - {name: general-4, cpu: 4, memoryGiB: 16, price: 0.192, maxSize: 300, size: 32, bootTime: 90s}
  - {name: general-16, cpu: 16, memoryGiB: 64, price: 0.768, maxSize: 300, bootTime: 90s}
  - {name: compute-8, cpu: 8, memoryGiB: 16, price: 0.34, maxSize: 300, bootTime: 90s}
  - {name: memory-8, cpu: 8, memoryGiB: 64, price: 0.504, maxSize: 300, bootTime: 90s}

daemonSets:
  - {name: logs, cpu: 100m, memory: 200Mi}

workloads:
  - name: storefront
    cpu: 1
    memory: 1500Mi
    replicas: {0h: 64, 5h: 48, 9h: 400, 13h: 560, 16h: 360, 20h: 720, 23h: 112}
    ramp: 30m
    maxUnavailable: 20%
  - name: checkout
    cpu: 500m
    memory: 2Gi
    replicas: {0h: 32, 6h: 32, 12h: 192, 16h: 128, 20h: 288, 23h: 48}
    ramp: 30m
    maxUnavailable: 2
  - name: search
    cpu: 1
    memory: 7Gi
    replicas: {0h: 24, 8h: 72, 19h: 112, 22h: 24}
    maxUnavailable: 1

settings:
  - name: default rules
  - name: price and consolidation
    flags: [--expander=price, --consolidation-enabled]
