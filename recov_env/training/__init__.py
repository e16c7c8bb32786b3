"""Training policies: Stable-Baselines3 models, and language models by LoRA or GRPO."""
