"""What the operator says of traffic, and the samples that it labels."""
