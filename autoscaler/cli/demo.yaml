# The day that `autoscaler demo` plays: load rises from nothing and falls again, with a stock-out at its peak.
version: 1
name: The demo's day
startsAt: 8h
duration: 8h30m

groups:
  - {name: small, cpu: 4, memoryGiB: 16, price: 0.192, bootTime: 90s}
  - {name: large, cpu: 16, memoryGiB: 64, price: 0.768, bootTime: 90s}

daemonSets:
  - {name: agent, cpu: 100m, memory: 128Mi}

workloads:
  - {name: api, cpu: 1, memory: 2Gi, replicas: {0h: 3, 8h: 0}}
  - {name: web, cpu: 1, memory: 2Gi, replicas: {1h: 15, 5h: 3, 8h: 0}, maxUnavailable: 1}

jobs:
  - {name: report, cpu: 3, memory: 12Gi, at: 3h, pods: 5, runTime: 25m}

faults:
  - {kind: out-of-capacity, group: large, at: 3h, for: 30m}

chapters:
  - {at: 0h, story: "a service starts, with 3 pods"}
  - {at: 1h, story: the rush adds 15 web pods}
  - {at: 3h, story: 5 reports start; large machines run out}
  - {at: 3h25m, story: the reports end}
  - {at: 5h, story: "the rush is over: 6 pods are enough"}
  - {at: 8h, story: everything stops}

settings:
  - name: Cluster Autoscaler's rules
    flags: [--predict-preemption=false, --nominate-pods=false]
  - name: ours
    flags: [--expander=price, --consolidation-enabled]
