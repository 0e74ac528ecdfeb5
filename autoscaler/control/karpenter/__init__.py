"""What the loop does for `--karpenter-node-pools`, beyond what it does for any pool with a pattern."""
