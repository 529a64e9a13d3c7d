"""Sees pull requests through: pushing, feedback, refreshing, merging, and observing what landed."""
