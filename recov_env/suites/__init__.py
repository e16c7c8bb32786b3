"""Where tasks come from: built-in suites, task files and importers."""
