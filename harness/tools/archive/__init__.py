"""Backs up, restores, migrates and deletes the owner's data."""
