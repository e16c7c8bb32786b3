"""Measuring policies in the incident model, where ERR is per failed call."""
