"""A Streamable HTTP server as the relay's peer. It needs the `mcp` extra.

The SDK's own transport is not used: it drops an error's status and headers, which the guard needs,
and it parses each message and writes it anew.
"""
