"""Whole runs on throw-away repositories."""
