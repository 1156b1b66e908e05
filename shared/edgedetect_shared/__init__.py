"""What agents and the aggregator have in common."""
