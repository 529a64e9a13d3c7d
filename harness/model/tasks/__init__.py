"""A task, its states, and how each event changes it."""
