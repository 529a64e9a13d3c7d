"""Sets a repository up, and finds what would stop a run before anything is spent."""
