"""One MaskablePPO policy, shared by all the stages of `pipeline_v0.decision_env()`.

Run `python baselines/pipeline_ppo.py`. It writes results/pipeline.json.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule

from recov_env import pipeline_v0

STEPS, SEEDS = 150_000, (0, 1, 2)
TEST_SEED, TEST_ITEMS = 10**6, 5000  # a seed that no training env has


class SharedPolicyEnv(gym.Env[Any, Any]):
    """The stages share a reward and a history, so one learner can take each turn."""

    def __init__(self) -> None:
        self.team = pipeline_v0.decision_env()
        first = self.team.possible_agents[0]
        self.observation_space = self.team.observation_spaces[first]["observation"]  # type: ignore[index]
        self.action_space = self.team.action_space(first)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.team.reset(seed)
        return self.team.last()[0]["observation"], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        team, agent = self.team, self.team.agent_selection
        team.step(action)
        obs = team.last()[0]["observation"]
        return obs, team.rewards[agent], team.terminations[agent], False, team.infos[agent]

    def action_masks(self) -> Any:
        return self.team.last()[0]["action_mask"]


def train(seed: int, steps: int = STEPS) -> MaskablePPO:
    torch.set_num_threads(1)
    return MaskablePPO(
        "MlpPolicy",
        make_vec_env(SharedPolicyEnv, n_envs=32, seed=100 * seed),
        learning_rate=LinearSchedule(3e-3, 0, 1),
        n_steps=48,
        batch_size=384,
        n_epochs=5,
        gamma=1.0,
        gae_lambda=0.7,
        ent_coef=0.005,
        seed=seed,
    ).learn(steps)


def err(choose: Callable[[Any, Any], Any], items: int = TEST_ITEMS) -> dict[str, Any]:
    """`choose` maps observations and masks to actions, for all the items at once."""
    envs = [SharedPolicyEnv() for _ in range(items)]
    obs = [env.reset(seed=TEST_SEED + n)[0] for n, env in enumerate(envs)]
    regrets = {}
    for stage in envs[0].team.possible_agents:
        actions = choose(np.array(obs), np.array([env.action_masks() for env in envs]))
        stepped = [env.step(action) for env, action in zip(envs, actions, strict=True)]
        obs, regrets[stage] = [each[0] for each in stepped], [each[4]["regret"] for each in stepped]
    totals = np.sum(list(regrets.values()), axis=0)
    return {
        "err": round(totals.mean(), 4),
        "standard_error": round(totals.std() / items**0.5, 4),
        "by_stage": {stage: round(np.mean(each), 4) for stage, each in regrets.items()},
    }


def greedy(model: MaskablePPO) -> Callable[[Any, Any], Any]:
    return lambda obs, masks: model.predict(obs, action_masks=masks, deterministic=True)[0]


if __name__ == "__main__":
    results = {f"ppo-{seed}": err(greedy(train(seed))) for seed in SEEDS}
    results["never"] = err(lambda obs, masks: np.zeros(len(obs), int))
    results["always"] = err(lambda obs, masks: masks[:, 1])
    results["on_alarm"] = err(lambda obs, masks: masks[:, 1] * obs[:, 1].astype(int))
    print(text := json.dumps(results, indent=2))
    (Path(__file__).parent / "results" / "pipeline.json").write_text(text + "\n")
