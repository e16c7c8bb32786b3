"""Where tasks come from: built-in suites and task files."""
