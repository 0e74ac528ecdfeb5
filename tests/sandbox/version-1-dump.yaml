kind: List
items:
  - kind: Node
    metadata: {name: old-1, creationTimestamp: "2027-03-01T10:00:00Z", labels: {nodepool: old}}
    spec: {providerID: "aws:///eu-west-1a/i-1"}
    status: &roomy
      capacity: {cpu: "2", memory: 8Gi, pods: "20"}
      allocatable: {cpu: "2", memory: 8Gi, pods: "20"}
      conditions: [{type: Ready, status: "True"}]
  - kind: Node
    metadata: {name: old-2, creationTimestamp: "2027-03-01T10:00:00Z", labels: {nodepool: old}}
    spec: {providerID: "aws:///eu-west-1a/i-2"}
    status: *roomy
  - kind: Pod
    metadata:
      name: cart-5d8-x
      namespace: store
      labels: {app: cart, pod-template-hash: 5d8}
      ownerReferences: [{kind: ReplicaSet, name: cart-5d8, controller: true}]
    spec:
      nodeName: old-1
      nodeSelector: {nodepool: old}
      containers: [{name: main, env: [{name: TOKEN, value: hunter2}], resources: {requests: {cpu: 900m}}}]
    status: &running {phase: Running, conditions: [{type: Ready, status: "True"}]}
  - kind: StatefulSet
    metadata: {name: db, namespace: store}
  - kind: Pod
    metadata: {name: db-0, namespace: store, ownerReferences: [{kind: StatefulSet, name: db, controller: true}]}
    spec:
      nodeName: old-2
      nodeSelector: {nodepool: old}
      containers: [{name: main, resources: {requests: {cpu: 500m}}}]
    status: *running
