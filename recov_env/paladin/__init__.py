"""PALADIN: trajectories in which the oracle recovers, and a LoRA fine-tune on them."""
