# What `autoscaler demo --any-type` plays: pods that the only group cannot hold.
version: 1
name: Any machine type
startsAt: 8h
duration: 35m

groups:
  - {name: web, cpu: 4, memoryGiB: 16, bootTime: 60s}

jobs:
  - {name: render, cpu: 6, memory: 8Gi, at: 1m, runTime: 12m}
  - {name: index, cpu: 3, memory: 40Gi, at: 6m, runTime: 7m}

chapters:
  - {at: 1m, story: a job asks for 6 cores}
  - {at: 6m, story: another asks for 40 GiB}
  - {at: 15m, story: both have ended}

settings:
  - name: any type
    flags: [--expander=price, --scale-down-delay-after-add=2m]
    config:
      version: 1
      createdGroups: {deleteAfter: 2m}
      pools:
        - name: any
          pattern: web
          consolidateAfter: 2m
          requirements:
            - {key: nodegroups/instance-cpu, operator: Lte, values: [16]}
