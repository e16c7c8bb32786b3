"""Other benchmarks as tasks. Their text is parsed, and never run."""
