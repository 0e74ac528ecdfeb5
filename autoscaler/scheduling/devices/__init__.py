"""Dynamic resource allocation: which devices kube-scheduler would give to which claims."""
