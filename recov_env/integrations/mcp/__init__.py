"""The Model Context Protocol (MCP): a server of live suites, and a proxy for a user's server."""
