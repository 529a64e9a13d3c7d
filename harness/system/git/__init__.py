"""Everything that touches the repository."""
