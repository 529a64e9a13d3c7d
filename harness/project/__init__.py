"""One repository with its ledger, its policy and its folders in the harness home."""
