"""Drives a real Chromium, to run a check's flows or to study a reference design."""
