"""Memory's values and rules: knowledge accumulates, state supersedes, and context is selected."""
