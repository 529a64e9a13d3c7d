"""What the owner writes: the policy and the plan."""
