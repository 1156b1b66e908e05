"""What this board draws: its sensors, and the integral of their readings."""
