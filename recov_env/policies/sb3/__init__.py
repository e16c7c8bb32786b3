"""Stable-Baselines3 models as policies, in memory or saved."""
