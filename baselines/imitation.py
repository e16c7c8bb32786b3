"""A network with no memory, taught by the oracle's action values on ToolRecoveryHard-v0.

Run `python baselines/imitation.py`. It trains three seeds on the train split, plays the test
episodes of benchmarks/ladder.py, and writes results/imitation.json.

The network plays its own episodes, as in DAgger. At each step `q_values()` gives the regret of all
eight actions, and one gradient step lowers the regret that the network expects. Only training asks
the oracle: the finished policy is a function of one "raw" observation.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import recov_env

ENV_ID = "ToolRecoveryHard-v0"
SEEDS = (0, 1, 2)
TEST_EPISODES, TEST_SEED = 5000, 0


class Config(NamedTuple):
    steps: int = 3_000_000
    num_envs: int = 512  # and so the size of a batch
    width: int = 128
    learning_rate: float = 3e-3  # this and the next fall linearly to 0
    imitation_weight: float = 0.1
    temperature: float = 0.02  # of the oracle's choice: actions this near the best share in it


def make_network(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.BatchNorm1d(inputs, eps=0.01, affine=False),  # or the task's entries drown the event
        nn.Linear(inputs, width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, len(recov_env.Action)),
    )


def train(config: Config, seed: int, **arguments: Any) -> nn.Module:
    torch.manual_seed(seed)
    envs: Any = gym.make_vec(ENV_ID, config.num_envs, autoreset_mode="SameStep", **arguments)
    obs, _ = envs.reset(seed=(seed + 1) << 32)  # env i adds i, so near seeds would share episodes
    network = make_network(obs.shape[1], config.width)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)

    updates = config.steps // config.num_envs
    for update in range(updates):
        q_values = torch.from_numpy(envs.q_values()).float()
        regrets = q_values.amax(dim=1, keepdim=True) - q_values
        log_chances = network(torch.from_numpy(obs)).log_softmax(dim=1)
        chances = log_chances.exp()

        share_left = 1 - update / updates
        # Expected regret alone would settle early on giving up, and never learn otherwise.
        cross_entropy = -(q_values / config.temperature).softmax(dim=1) * log_chances
        losses = chances * regrets + share_left * config.imitation_weight * cross_entropy
        optimizer.param_groups[0]["lr"] = share_left * config.learning_rate
        optimizer.zero_grad()
        losses.sum(dim=1).mean().backward()
        optimizer.step()

        obs, *_ = envs.step(torch.multinomial(chances.detach(), 1)[:, 0].numpy())
    return network.eval()


def greedy(network: nn.Module) -> recov_env.Policy:
    @torch.no_grad()
    def imitation(obs: np.ndarray) -> int:
        return int(network(torch.from_numpy(obs)[None]).argmax())

    return imitation


def measure(config: Config, seed: int) -> dict[str, float]:
    policy = greedy(train(config, seed))
    report = recov_env.evaluate(policy, env_id=ENV_ID, episodes=TEST_EPISODES, seed=TEST_SEED)
    low, high = report.err_ci
    return {"seed": seed, "err": round(report.err, 5), "half_width": round((high - low) / 2, 5)}


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # the chances of bad actions get small enough to slow the CPU
    config = Config()
    results = {"config": config._asdict(), "runs": [measure(config, seed) for seed in SEEDS]}
    print(text := json.dumps(results, indent=2))
    (Path(__file__).parent / "results" / "imitation.json").write_text(text + "\n")
