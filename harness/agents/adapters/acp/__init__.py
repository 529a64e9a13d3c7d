"""Adapts the agents that speak the Agent Client Protocol."""
