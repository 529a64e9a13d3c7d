"""Talks to GitHub, Gitea and Forgejo through one small protocol. It knows nothing of tasks."""
