"""GitHub, Gitea and Forgejo behind one small protocol. It knows nothing of tasks."""
