"""Bidirectional flows, metered in fixed memory."""
