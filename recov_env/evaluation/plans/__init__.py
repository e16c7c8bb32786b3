"""Measuring policies in the plan model, where ERR is per episode."""
