"""A machine that takes attempts and checks from a shared ledger."""
