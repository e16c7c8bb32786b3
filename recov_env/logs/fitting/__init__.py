"""Estimating a noise profile from a log of tool calls."""
