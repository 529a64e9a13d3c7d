"""Validating a contract, and trying its two real sides against each other."""
