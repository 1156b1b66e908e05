"""What runs on the server: rounds, model history and fleet state."""
