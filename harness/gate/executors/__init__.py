"""Carries out one run of a check, on this machine or on a host. `gate/runs.py` chooses which."""
