"""Runs an agent on a task, and turns what it left into a candidate."""
