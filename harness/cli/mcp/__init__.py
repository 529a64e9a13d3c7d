"""Offers the board and memory to an agent as MCP tools. It holds no rules."""
