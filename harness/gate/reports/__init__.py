"""Reads the test reports that a check leaves, and stores their cases."""
