"""The Kubernetes node autoscaler. Private: its interface is the `autoscaler` command."""
