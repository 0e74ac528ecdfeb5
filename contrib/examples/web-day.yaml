# yaml-language-server: $schema=../schemas/scenario.json
# A shop's traffic rises through the morning, peaks in the evening and falls overnight.
version: 1
name: A web service's day
duration: 24h

groups:
  - {name: general-4, cpu: 4, memoryGiB: 16, price: 0.192, maxSize: 50, size: 5, bootTime: 90s}
  - {name: general-16, cpu: 16, memoryGiB: 64, price: 0.768, maxSize: 50, bootTime: 90s}
  - {name: compute-8, cpu: 8, memoryGiB: 16, price: 0.34, maxSize: 50, bootTime: 90s}
  - {name: memory-8, cpu: 8, memoryGiB: 64, price: 0.504, maxSize: 50, bootTime: 90s}

daemonSets:
  - {name: logs, cpu: 100m, memory: 200Mi}

workloads:
  - name: storefront
    cpu: 1
    memory: 1500Mi
    replicas: {0h: 8, 5h: 6, 9h: 50, 13h: 70, 16h: 45, 20h: 90, 23h: 14}
    ramp: 30m
    maxUnavailable: 20%
  - name: checkout
    cpu: 500m
    memory: 2Gi
    replicas: {0h: 4, 6h: 4, 12h: 24, 16h: 16, 20h: 36, 23h: 6}
    ramp: 30m
    maxUnavailable: 2
  - name: search
    cpu: 1
    memory: 7Gi
    replicas: {0h: 3, 8h: 9, 19h: 14, 22h: 3}
    maxUnavailable: 1

settings:
  - name: default rules
  - name: price and consolidation
    flags: [--expander=price, --consolidation-enabled]
