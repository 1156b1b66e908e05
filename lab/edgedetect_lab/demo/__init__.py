"""A whole fleet on this computer: broker, aggregator and agents, each a real process."""
