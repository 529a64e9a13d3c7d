"""Builds the command that starts each kind of agent, and parses its output."""
