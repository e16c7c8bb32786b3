"""Tasks with a plan: built-in suites, domains, task files and importers."""
