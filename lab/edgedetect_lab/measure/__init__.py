"""Latency, memory and energy of inference and of a training round, on this device."""
