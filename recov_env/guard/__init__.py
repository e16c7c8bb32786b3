"""The guard: recovery from real faults around a real tool, with each write made at most once."""
