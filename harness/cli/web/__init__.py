"""Serves the dashboard and its JSON API. Both show what a feature returns, and hold no rules."""
