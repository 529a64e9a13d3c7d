"""Runs a host: a machine that takes attempts and checks from a shared ledger."""
