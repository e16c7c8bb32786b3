"""Measuring policies: sampled or exact, with intervals and a breakdown of the regret."""
