"""Setting a repository up, and finding what would stop a run before anything is spent."""
