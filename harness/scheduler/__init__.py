"""Runs the loop that starts all work."""
