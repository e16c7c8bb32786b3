"""`recov proxy`: live incidents, or a guard, in front of a Model Context Protocol (MCP) server.

`messages`, `channel`, `relay`, `process` and `http` carry the protocol, and know nothing of faults.
`catalog` and `tool_file` tell what each tool does. `guards`, `stand_ins` and `server_errors` put
the guard around them. `connection` makes a client's calls an episode, in which `injection` injects
faults, `toolbox` tells calls apart, and `recording` stores the scores.
"""
