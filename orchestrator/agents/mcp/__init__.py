"""The client for MCP servers in a sandbox. Only a task that has `mcp` imports it."""
