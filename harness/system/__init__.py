"""Processes, git and forges. Nothing here knows of tasks."""
