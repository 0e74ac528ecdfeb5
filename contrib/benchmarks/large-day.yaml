# The web service's day with nine times the pods, for timing `autoscaler simulate`.
version: 1
name: A day of 200 nodes
duration: 24h

groups:
  - {name: general-4, cpu: 4, memoryGiB: 16, price: 0.192, maxSize: 300, size: 36, bootTime: 90s}
  - {name: general-16, cpu: 16, memoryGiB: 64, price: 0.768, maxSize: 300, bootTime: 90s}
  - {name: compute-8, cpu: 8, memoryGiB: 16, price: 0.34, maxSize: 300, bootTime: 90s}
  - {name: memory-8, cpu: 8, memoryGiB: 64, price: 0.504, maxSize: 300, bootTime: 90s}

daemonSets:
  - {name: logs, cpu: 100m, memory: 200Mi}

workloads:
  - name: storefront
    cpu: 1
    memory: 1500Mi
    replicas: {0h: 72, 5h: 54, 9h: 450, 13h: 630, 16h: 405, 20h: 810, 23h: 126}
    ramp: 30m
    maxUnavailable: 20%
  - name: checkout
    cpu: 500m
    memory: 2Gi
    replicas: {0h: 36, 6h: 36, 12h: 216, 16h: 144, 20h: 324, 23h: 54}
    ramp: 30m
    maxUnavailable: 2
  - name: search
    cpu: 1
    memory: 7Gi
    replicas: {0h: 27, 8h: 81, 19h: 126, 22h: 27}
    maxUnavailable: 1

settings:
  - name: default rules
  - name: price and consolidation
    flags: [--expander=price, --consolidation-enabled]
