"""Carries out one run of a check, on this machine or on a host. `gate/checks.py` chooses which."""
