# yaml-language-server: $schema=../schemas/scenario.json
# The cloud takes its spot machines back, and has none for two hours. Who returns to spot afterwards?
version: 1
name: A spot stock-out
duration: 6h

groups:
  - {name: spot, cpu: 8, memoryGiB: 32, price: 0.13, spot: true, size: 6, maxSize: 20, bootTime: 90s}
  - {name: on-demand, cpu: 8, memoryGiB: 32, price: 0.384, maxSize: 20, bootTime: 90s}

workloads:
  - {name: api, cpu: 1, memory: 3Gi, replicas: 44, maxUnavailable: 25%}

faults:
  - {at: 1h, kind: out-of-capacity, group: spot, for: 2h}
  - {at: 1h, kind: preempt, group: spot, machines: 4}

manifests:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: cluster-autoscaler-priority-expander, namespace: kube-system}
    data:
      priorities: |
        20: [spot]
        10: [on-demand]

settings:
  - name: spot first
    flags: [--expander=priority]
  - name: spot first, and back
    flags: [--expander=priority]
    config:
      version: 1
      pools:
        - {name: workers, groups: [spot, on-demand], allow: {onDemandToSpot: true}}
