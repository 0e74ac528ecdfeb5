version: 1
cluster: laptop
groups:
  - name: web
    maxSize: 10
    capacity: {cpu: 4, memory: 16Gi}
    machine: {image: debian-13}
