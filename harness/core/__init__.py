"""Frozen values, events and pure decisions. No I/O and no clock."""
