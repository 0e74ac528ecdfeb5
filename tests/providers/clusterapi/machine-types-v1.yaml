# A frozen sample of version 1. It must go on being read as it is.
version: 1
types:
  - {name: m7i.large, cpu: 2, memory: 8Gi, price: 0.1008, spotPrice: 0.04}
  - name: r7i.2xlarge
    cpu: 8
    memory: 64Gi
    price: 0.5292
    maxPods: 58
    zones: [us-east-1a]
    labels: {example.com/tier: memory}
    patch: {rootVolume: {size: 200}}
  - {name: m7g.large, cpu: 2, memory: 8Gi, price: 0.0816, arch: arm64}
  - {name: g6.xlarge, cpu: 4, memory: 16Gi, price: 0.8048, gpus: 1, gpuResource: nvidia.com/gpu}
  - {name: g6.2xlarge, cpu: 8, memory: 32Gi, price: 0.9776, devices: driver=gpu.nvidia.com count=1}
zones:
  - name: us-east-1a
  - name: us-east-1b
    failureDomain: us-east-1b
    patch:
      subnet: {id: subnet-b}
patches:
  spot:
    spotMarketOptions: {maxPrice: "0.5"}
