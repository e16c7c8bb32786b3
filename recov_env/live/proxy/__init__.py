"""`recov proxy`: live incidents in front of a Model Context Protocol (MCP) server.

`messages`, `channel`, `relay` and `process` carry the protocol, and know nothing of faults.
`catalog` and `tool_file` tell what each tool does. `guards` and `server_errors` recover from
faults. `connection` makes a client's calls an episode, in which `injection` injects them, `toolbox`
tells calls apart, and `recording` stores the scores.
"""
