"""From a plan file to tasks, contracts and obligations on the board."""
