"""Validates and negotiates contracts, and tests their real producers and consumers against each other."""
