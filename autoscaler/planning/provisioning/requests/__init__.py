"""ProvisioningRequests. `demand.py` gives each as a gang, and `answers.py` says what came of it."""
