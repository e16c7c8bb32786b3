"""The built-in suites, played live: any tool really runs, and the final state is judged."""
