"""Serving episodes to an agent in another process, by the Model Context Protocol."""
