"""The search behind the recipes. It uses the train split alone, and a seed of its own.

Run `python baselines/tune.py [ALGORITHM...]`. Each candidate's ERR is added to
results/tuning.jsonl, and those already there are skipped.
"""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

import recov_env
from recov_env.training.sb3.recipe import Recipe

LOG = Path(__file__).parent / "results" / "tuning.jsonl"
SEED = 100

WIDE = {"policy_kwargs": {"net_arch": [128, 128]}}
PPO = {
    "n_steps": 32,
    "batch_size": 1024,
    "n_epochs": 4,
    "learning_rate": 3e-3,
    "gae_lambda": 0.8,
    "ent_coef": 0.02,
}
A2C = {"n_steps": 8, "learning_rate": 2e-3, "gae_lambda": 0.8, "ent_coef": 0.02}
DQN = {
    "learning_rate": 1e-3,
    "batch_size": 512,
    "buffer_size": 500_000,
    "learning_starts": 20_000,
    "train_freq": 1,
    "gradient_steps": 1,
    "target_update_interval": 20_000,
    "exploration_fraction": 0.3,
    "exploration_final_eps": 0.05,
}

# For each algorithm: a starting point, and the changes to it that were tried.
SEARCH: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {
    "PPO": (
        PPO,
        [
            {},
            {"gae_lambda": 0.5},
            {"learning_rate": 1.5e-3},
            {"gae_lambda": 0.5, "ent_coef": 0.04},
        ],
    ),
    "MaskablePPO": (PPO, [{}, {"gae_lambda": 0.5}]),
    "A2C": (
        A2C,
        [
            {},
            {"normalize_advantage": True, "n_steps": 4},
            {"normalize_advantage": True, "n_steps": 4, "learning_rate": 1e-3},
            {"normalize_advantage": True, "n_steps": 2, "learning_rate": 7e-4, "ent_coef": 0.04},
            {"normalize_advantage": True, "n_steps": 4, "ent_coef": 0.06},
            {"normalize_advantage": True, "n_steps": 4, "ent_coef": 0.06, "learning_rate": 6e-3},
            {"normalize_advantage": True, "n_steps": 2, "use_rms_prop": False},
            {"normalize_advantage": True, "n_steps": 4, "use_rms_prop": False, "ent_coef": 0.05},
        ],
    ),
    "DQN": (
        DQN,
        [
            {},
            {"gradient_steps": 2, "target_update_interval": 5000},
            {"batch_size": 2048, "learning_rate": 2e-3, "exploration_final_eps": 0.15},
            {"batch_size": 1024, "exploration_final_eps": 0.15, **WIDE},
        ],
    ),
}
# Each action's regret already judges it, so less of the later reward needs to count.
ON_REGRET = {"algorithm": "PPO", "reward": "regret", "hyperparameters": PPO | {"gae_lambda": 0.3}}


def score(candidate: dict[str, Any]) -> float:
    torch.set_num_threads(1)
    recipe = Recipe.parse({**candidate, "anneal": True}, "candidate")
    model = recipe.make_model(recov_env.make_sb3_env(recipe.n_envs, reward=recipe.reward), SEED)
    model.learn(recipe.steps)
    return recov_env.evaluate(model, split="train", episodes=50_000, seed=SEED - 1).err


def main(algorithms: list[str]) -> None:
    lines = LOG.read_text().splitlines() if LOG.exists() else []
    tried = [json.loads(line)["recipe"] for line in lines]
    candidates = [
        {"algorithm": name, "hyperparameters": SEARCH[name][0] | change}
        for name in algorithms
        for change in SEARCH[name][1]
    ]
    if "PPO" in algorithms:
        candidates.append(ON_REGRET)
    untried = [candidate for candidate in candidates if candidate not in tried]
    with ProcessPoolExecutor() as pool, LOG.open("a") as log:
        for candidate, err in zip(untried, pool.map(score, untried), strict=True):
            line = json.dumps({"train_err": round(err, 4), "recipe": candidate})
            print(line, file=log, flush=True)
            print(line)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SEARCH))
