"""Signing, storing and verifying the record of a landing."""
