"""The forms of the environment. Each is a thin layer over the one engine."""
