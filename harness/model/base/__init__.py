"""What all other values are built from: errors, ids, field types, and the safe handling of text."""
