"""Measures whole runs on throw-away repositories, and plays the demo."""
