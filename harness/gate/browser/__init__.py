"""Drives a real Chromium: a check's flows, and the study of a reference."""
