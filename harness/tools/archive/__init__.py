"""The owner's data: backing it up, restoring it, and letting parts of it go."""
