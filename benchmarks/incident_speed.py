"""The steps of ToolIncident-v1 against CartPole-v1's: on one core, through gym.make, at random.

Run `python benchmarks/incident_speed.py` in the checkout. It writes results/incident_speed.json.
"""

import statistics
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import recov_env  # noqa: F401
from recov_env._util.files import write_json

ROUNDS, STEPS = 21, 10_000  # many short rounds, so that a change in load reaches both sides
WARM_UP = 300_000  # steps, in which "varied" solves its problems


class RandomPlay:
    """Each round has new actions and new episodes, so none is a replay of an earlier one."""

    def __init__(self, env_id: str, **arguments: Any) -> None:
        self._env: Any = gym.make(env_id, **arguments)
        self._env.reset(seed=0)
        self._rng = np.random.default_rng(0)

    def seconds(self, steps: int) -> float:
        env, actions = self._env, self._rng.integers(self._env.action_space.n, size=steps).tolist()
        start = time.process_time()
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return time.process_time() - start


def measure(**arguments: Any) -> dict[str, float]:
    ours, cartpole = RandomPlay("ToolIncident-v1", **arguments), RandomPlay("CartPole-v1")
    warm_up = ours.seconds(WARM_UP)
    rounds = [(ours.seconds(STEPS), cartpole.seconds(STEPS)) for _ in range(ROUNDS)]
    return {
        "warm_up_s": round(warm_up, 1),
        "steps_per_s": round(STEPS / statistics.median(a for a, _ in rounds)),
        "cartpole_steps_per_s": round(STEPS / statistics.median(b for _, b in rounds)),
        "ratio": round(statistics.median(b / a for a, b in rounds), 2),
    }


if __name__ == "__main__":
    results = {"warm_up_steps": WARM_UP, "fixed": measure(), "varied": measure(tool="varied")}
    write_json(Path(__file__).parent / "results" / "incident_speed.json", results)
    print(results)
