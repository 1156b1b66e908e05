"""What agents, the aggregator and the operator share. docs/protocol.md explains the protocol."""
