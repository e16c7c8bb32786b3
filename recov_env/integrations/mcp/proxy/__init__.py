"""`recov proxy`: live incidents, or a guard, in front of a Model Context Protocol (MCP) server.

`messages`, `relay`, `process` and `http` carry the protocol, and know nothing of faults. `catalog`
and `declarations` tell what each tool does. `guards` and `server_errors` put the guard around them.
`connection` makes a client's calls an episode, in which `injection` injects faults, and `recording`
stores the scores. `serving` joins these parts.
"""
