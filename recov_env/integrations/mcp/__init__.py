"""`recov mcp`: a live suite for any client of the Model Context Protocol."""
