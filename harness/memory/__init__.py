"""What agents and the owner know, where work stands, and which of it each reader gets."""
