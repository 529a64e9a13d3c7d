"""References, concepts and pins, and how a rendered page compares with them."""
