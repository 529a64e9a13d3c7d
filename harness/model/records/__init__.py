"""What the ledger stores: the events, and the values inside them."""
