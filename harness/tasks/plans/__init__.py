"""Turns a plan file into tasks, contracts and obligations on the board."""
