"""Tests queued changesets on the base and lands them. No other code moves the target."""
