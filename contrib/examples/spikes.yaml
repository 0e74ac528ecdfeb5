# yaml-language-server: $schema=../schemas/scenario.json
# A ticket shop is quiet but for sales, which come without warning and are over within the hour.
version: 1
name: Spikes
duration: 12h

groups:
  - {name: general-4, cpu: 4, memoryGiB: 16, price: 0.192, maxSize: 50, size: 6, bootTime: 90s}
  - {name: general-16, cpu: 16, memoryGiB: 64, price: 0.768, maxSize: 50, bootTime: 90s}
  - {name: compute-8, cpu: 8, memoryGiB: 16, price: 0.34, maxSize: 50, bootTime: 90s}
  - {name: memory-8, cpu: 8, memoryGiB: 64, price: 0.504, maxSize: 50, bootTime: 90s}

daemonSets:
  - {name: logs, cpu: 100m, memory: 200Mi}

workloads:
  - name: storefront
    cpu: 1
    memory: 1500Mi
    replicas: {0h: 10, 1h: 60, 1h20m: 30, 1h45m: 10, 4h: 45, 4h30m: 12, 5h10m: 80, 5h50m: 35, 6h15m: 10, 9h: 50, 9h25m: 10}
    maxUnavailable: 20%
  - name: checkout
    cpu: 500m
    memory: 2Gi
    replicas: {0h: 6, 1h5m: 30, 1h40m: 6, 4h5m: 20, 4h45m: 6, 5h15m: 40, 6h: 16, 6h30m: 6, 9h5m: 24, 9h40m: 6}
    maxUnavailable: 2
  - name: search
    cpu: 1
    memory: 7Gi
    replicas: {0h: 4, 1h: 9, 2h: 4, 5h10m: 12, 6h20m: 4, 9h: 8, 10h: 4}
    maxUnavailable: 1

settings:
  - name: default rules
  - name: optimize for cost
    flags: [--optimize=cost]
  - name: optimize for calm
    flags: [--optimize=calm]
