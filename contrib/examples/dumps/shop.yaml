# A made-up cluster of a small shop, with only the fields that matter. Try:
#   autoscaler plan --savings -f contrib/examples/dumps/shop.yaml
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: web-1
      labels: &web
        alpha.eksctl.io/nodegroup-name: web
        node.kubernetes.io/instance-type: m5.2xlarge
        topology.kubernetes.io/zone: us-east-1a
    status: &web-size
      capacity: {cpu: "8", memory: 31Gi, pods: "58"}
      allocatable: {cpu: 7900m, memory: 30Gi, pods: "58"}
      conditions: [{type: Ready, status: "True"}]
  - {apiVersion: v1, kind: Node, metadata: {name: web-2, labels: *web}, status: *web-size}
  - {apiVersion: v1, kind: Node, metadata: {name: web-3, labels: *web}, status: *web-size}
  - {apiVersion: v1, kind: Node, metadata: {name: web-4, labels: *web}, status: *web-size}
  - {apiVersion: v1, kind: Node, metadata: {name: web-5, labels: *web}, status: *web-size}
  - {apiVersion: v1, kind: Node, metadata: {name: web-6, labels: *web}, status: *web-size}
  - apiVersion: v1
    kind: Node
    metadata:
      name: batch-1
      labels: &batch
        alpha.eksctl.io/nodegroup-name: batch
        node.kubernetes.io/instance-type: m5.4xlarge
        topology.kubernetes.io/zone: us-east-1a
    status: &batch-size
      capacity: {cpu: "16", memory: 63Gi, pods: "234"}
      allocatable: {cpu: 15900m, memory: 62Gi, pods: "234"}
      conditions: [{type: Ready, status: "True"}]
  - {apiVersion: v1, kind: Node, metadata: {name: batch-2, labels: *batch}, status: *batch-size}
  - apiVersion: v1
    kind: Node
    metadata:
      name: tools-1
      labels: &tools
        alpha.eksctl.io/nodegroup-name: tools
        node.kubernetes.io/instance-type: m5.xlarge
        topology.kubernetes.io/zone: us-east-1a
    status: &tools-size
      capacity: {cpu: "4", memory: 15Gi, pods: "58"}
      allocatable: {cpu: 3900m, memory: 14Gi, pods: "58"}
      conditions: [{type: Ready, status: "True"}]

  - apiVersion: v1
    kind: Pod
    metadata: {name: front-0, namespace: shop, ownerReferences: &front [{kind: ReplicaSet, name: front, controller: true}]}
    spec: {nodeName: web-1, containers: &front-asks [{name: main, resources: {requests: {cpu: "1500m", memory: 2Gi}}}]}
    status: &running {phase: Running, conditions: [{type: Ready, status: "True"}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: front-1, namespace: shop, ownerReferences: *front}
    spec: {nodeName: web-1, containers: *front-asks}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: front-2, namespace: shop, ownerReferences: *front}
    spec: {nodeName: web-2, containers: *front-asks}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: front-3, namespace: shop, ownerReferences: *front}
    spec: {nodeName: web-2, containers: *front-asks}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: front-4, namespace: shop, ownerReferences: *front}
    spec: {nodeName: web-3, containers: *front-asks}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: front-5, namespace: shop, ownerReferences: *front}
    spec: {nodeName: web-3, containers: *front-asks}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: front-6, namespace: shop, ownerReferences: *front}
    spec: {nodeName: web-4, containers: *front-asks}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: front-7, namespace: shop, ownerReferences: *front}
    spec: {nodeName: web-5, containers: *front-asks}
    status: *running

  - apiVersion: v1
    kind: Pod
    metadata: {name: cart-0, namespace: shop, ownerReferences: &cart [{kind: ReplicaSet, name: cart, controller: true}]}
    spec: {nodeName: web-1, containers: &cart-asks [{name: main, resources: {requests: {cpu: "1", memory: 2Gi}}}]}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: cart-1, namespace: shop, ownerReferences: *cart}
    spec: {nodeName: web-2, containers: *cart-asks}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: cart-2, namespace: shop, ownerReferences: *cart}
    spec: {nodeName: web-4, containers: *cart-asks}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: cart-3, namespace: shop, ownerReferences: *cart}
    spec: {nodeName: web-6, containers: *cart-asks}
    status: *running

  - apiVersion: v1
    kind: Pod
    metadata: {name: search-0, namespace: shop, ownerReferences: &search [{kind: ReplicaSet, name: search, controller: true}]}
    spec: {nodeName: web-3, containers: &search-asks [{name: main, resources: {requests: {cpu: "2", memory: 6Gi}}}]}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: search-1, namespace: shop, ownerReferences: *search}
    spec: {nodeName: batch-1, containers: *search-asks}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: search-2, namespace: shop, ownerReferences: *search}
    spec: {nodeName: batch-1, containers: *search-asks}
    status: *running

  - apiVersion: v1
    kind: Pod
    metadata: {name: report-0, namespace: shop, ownerReferences: &report [{kind: ReplicaSet, name: report, controller: true}]}
    spec: {nodeName: batch-2, containers: &report-asks [{name: main, resources: {requests: {cpu: "2", memory: 4Gi}}}], volumes: [{name: scratch, emptyDir: {}}]}
    status: *running

  - apiVersion: v1
    kind: Pod
    metadata: {name: db-0, namespace: shop, labels: {app: db}, ownerReferences: &db [{kind: StatefulSet, name: db, controller: true}]}
    spec: {nodeName: web-5, containers: &db-asks [{name: main, resources: {requests: {cpu: "1", memory: 4Gi}}}]}
    status: *running

  - apiVersion: v1
    kind: Pod
    metadata: {name: mail-0, namespace: shop, ownerReferences: &mail [{kind: ReplicaSet, name: mail, controller: true}]}
    spec: {nodeName: tools-1, containers: &mail-asks [{name: main, resources: {requests: {cpu: "500m", memory: 1Gi}}}]}
    status: *running

  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: db, namespace: shop}
    spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}
    status: {disruptionsAllowed: 0}
