"""What tells people and their tools about the fleet. Each part runs in its own thread."""
