"""Runs agents: an adapter for each kind, and the attempts that use them."""
