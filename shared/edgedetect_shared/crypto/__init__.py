"""Threshold Paillier encryption of packed votes, its proofs, and signatures.

Nobody has audited this code. docs/security.md says what it is meant to guarantee.
"""
