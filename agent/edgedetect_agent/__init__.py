"""What runs on a node: capture, flows, detection, labels and its part in training."""
