"""Changes tasks. Each rule is checked and applied inside one ledger transaction."""
