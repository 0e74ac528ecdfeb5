"""`plan --savings`: what the cluster would cost after each further step. The way in is `steps.assess`."""
