"""Provides the command line. Each command parses its arguments, calls one function and renders the result."""
