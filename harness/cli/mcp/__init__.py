"""The MCP server: the board and memory, as tools for an agent. It holds no rules."""
