"""Advice in the incident model: for each tool, a schedule in seconds."""
