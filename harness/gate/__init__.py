"""Applies the gate that a changeset must pass before it may queue: scope, checks and review."""
