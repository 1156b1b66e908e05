"""Federated network intrusion detection for Raspberry Pi fleets."""
