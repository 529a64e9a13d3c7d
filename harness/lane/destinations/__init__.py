"""Where a train goes once it has passed its checks: the target, a pull request, or the preview branch."""
