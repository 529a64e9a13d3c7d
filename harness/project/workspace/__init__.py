"""A clean, set-up worktree with its own ports and environment, to run things in."""
