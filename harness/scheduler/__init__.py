"""The loop that starts all work."""
