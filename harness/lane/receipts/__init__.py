"""Signs, stores and verifies the record of a landing."""
