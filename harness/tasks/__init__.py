"""The rules for changing a task. Each holds inside one ledger transaction."""
