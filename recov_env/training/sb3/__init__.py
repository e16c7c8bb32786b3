"""Training with Stable-Baselines3: recipes, the callback, checkpoints and curves."""
