# yaml-language-server: $schema=../schemas/scenario.json
# Three hundred renders arrive at once, beside an hourly export. An evicted pod starts its work again.
version: 1
name: A batch burst
duration: 4h

groups:
  - {name: compute-16, cpu: 16, memoryGiB: 32, price: 0.68, maxSize: 40, bootTime: 2m}
  - {name: general-8, cpu: 8, memoryGiB: 32, price: 0.384, maxSize: 80, bootTime: 2m}

daemonSets:
  - {name: logs, cpu: 200m, memory: 256Mi}

jobs:
  - {name: render, cpu: 3, memory: 5Gi, at: 30m, pods: 300, parallelism: 120, runTime: 25m}
  - {name: export, cpu: 2, memory: 8Gi, every: 1h, pods: 6, runTime: 10m}

settings:
  - name: default rules
  - name: quick to shrink
    flags: [--scale-down-unneeded-time=1m, --scale-down-delay-after-add=1m]
  - name: price and quick
    flags: [--expander=price, --scale-down-unneeded-time=1m, --scale-down-delay-after-add=1m]
