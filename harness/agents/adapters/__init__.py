"""How to start each kind of agent, and how to read what it said."""
