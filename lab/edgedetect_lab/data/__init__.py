"""Labelled rows: reading them, dealing them to clients, scoring a model on them."""
