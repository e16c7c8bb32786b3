"""Tasks on live tools: a user's own, and the built-in suites."""
