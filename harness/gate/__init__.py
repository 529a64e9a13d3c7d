"""Scope, checks and review: what a changeset must pass before it may queue."""
