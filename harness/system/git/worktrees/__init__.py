"""The worktrees in which agents and checks run, each with a git folder of its own."""
