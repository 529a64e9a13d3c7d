"""Running an agent on a task, and turning what it left into a candidate."""
