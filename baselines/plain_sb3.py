"""PPO on ToolRecovery-v0 in an ordinary SB3 script: `python baselines/plain_sb3.py [STEPS]`."""

import sys

import torch
from stable_baselines3 import PPO

import recov_env

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
torch.set_num_threads(1)  # more threads only slow a network this small

envs = recov_env.make_sb3_env(n_envs=256)
model = PPO(
    "MlpPolicy",
    envs,
    n_steps=32,
    batch_size=1024,
    n_epochs=4,
    learning_rate=1.5e-3,
    gamma=1.0,
    gae_lambda=0.8,
    ent_coef=0.02,
    seed=0,
)
model.learn(steps, callback=recov_env.RegretCallback(out="runs/plain-sb3"))

report = recov_env.evaluate(model, episodes=10_000)
print(report)
print(recov_env.compare(report, recov_env.evaluate("playbook", episodes=10_000)))
