# What a choice of machine types saves over one group of general machines.
version: 1
name: One group, or any type
duration: 4h

groups:
  - {name: general, cpu: 8, memoryGiB: 32, price: 0.384, maxSize: 40, bootTime: 90s}

machineTypes:
  - {name: compute-4, cpu: 4, memoryGiB: 8, price: 0.17}
  - {name: compute-16, cpu: 16, memoryGiB: 32, price: 0.68}
  - {name: general-8, cpu: 8, memoryGiB: 32, price: 0.384}
  - {name: memory-4, cpu: 4, memoryGiB: 32, price: 0.252}
  - {name: memory-16, cpu: 16, memoryGiB: 128, price: 1.008}

workloads:
  - {name: encoder, cpu: 2, memory: 2Gi, replicas: {0h: 16, 2h: 0}}
  - {name: cache, cpu: 1, memory: 14Gi, replicas: {1h: 12}}

settings:
  - name: one group
    flags: [--expander=price, --consolidation-enabled]
  - name: any type
    flags: [--expander=price]
    config:
      version: 1
      pools:
        - {name: any, pattern: general, groups: [general]}
