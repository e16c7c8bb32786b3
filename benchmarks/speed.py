"""Speed and memory of the numeric envs, on one core, with random actions.

Run `python benchmarks/speed.py` on an idle machine. It writes results/speed.json.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from recov_env._util.files import write_json
from recov_env.core.plans.engine.engine import Engine
from recov_env.envs.settings import Settings

Rate = Callable[[], float]  # measures steps per second

ROUNDS = 41  # many short rounds, so that a change in machine load reaches both sides

STARTUP = """
import gymnasium, recov_env
gymnasium.make("ToolRecovery-v0").reset(seed=0)
"""

MEMORY = """
import gymnasium, numpy, recov_env
envs = gymnasium.make_vec("{env_id}", num_envs=4096)
envs.reset(seed=0)
for actions in numpy.random.default_rng(0).integers(8, size=(500, 4096)):
    envs.step(actions)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def single_rate(env_id: str, steps: int = 10_000) -> Rate:
    env: Any = gym.make(env_id)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()

    def measure() -> float:
        start = time.perf_counter()
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return steps / (time.perf_counter() - start)

    return measure


def vector_rate(env_id: str, num_envs: int, steps: int = 250, **arguments: Any) -> Rate:
    envs: Any = gym.make_vec(env_id, num_envs, "vector_entry_point", **arguments)
    envs.reset(seed=0)
    batches = np.random.default_rng(0).integers(envs.single_action_space.n, size=(steps, num_envs))

    def measure() -> float:
        start = time.perf_counter()
        for actions in batches:
            envs.step(actions)
        return steps * num_envs / (time.perf_counter() - start)

    return measure


def side_by_side(ours: Rate, theirs: Rate, other: str = "cartpole") -> dict[str, float]:
    """Medians over rounds that alternate between the two envs, after one round to warm up."""
    rounds = [(ours(), theirs()) for _ in range(1 + ROUNDS)][1:]
    return {
        "steps_per_s": round(statistics.median(a for a, _ in rounds)),
        f"{other}_steps_per_s": round(statistics.median(b for _, b in rounds)),
        "ratio": round(statistics.median(a / b for a, b in rounds), 2),
    }


def vector_rates(count: int) -> dict[str, dict[str, float]]:
    default, cartpole = vector_rate("ToolRecovery-v0", count), vector_rate("CartPole-v1", count)
    lean = vector_rate("ToolRecovery-v0", count, lean=True)
    hard = vector_rate("ToolRecoveryHard-v0", count, regret=False)
    return {
        f"vector_{count}": side_by_side(default, cartpole),
        f"lean_{count}": side_by_side(lean, cartpole),
        f"hard_no_regret_{count}": side_by_side(hard, default, "default"),
    }


def solve_seconds(task: Any) -> float:
    """From a checked task to its first action values, with nothing of it cached."""
    problem = Settings.of(tasks=[task], split="all").engine.problem
    start = time.perf_counter()
    engine = Engine(problem)
    engine.q_values(engine.begin(0))
    return time.perf_counter() - start


def run_python(code: str) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    return time.perf_counter() - start, output


def peak_mb(env_id: str) -> int:
    return round(int(run_python(MEMORY.format(env_id=env_id))[1]) * 1024 / 1e6)


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    suite = Settings.of().tasks
    long_task = {"id": "long", "steps": [{"tool": "a", "effect": "read", "fallback": "b"}] * 50}
    solve_seconds(suite[0])
    solves = [1000 * statistics.median(map(solve_seconds, [task] * 5)) for task in suite]
    results = {
        "single": side_by_side(single_rate("ToolRecovery-v0"), single_rate("CartPole-v1")),
        **vector_rates(1024),
        **vector_rates(4096),
        "solve_default_task_ms": {
            "median": round(statistics.median(solves), 1),
            "slowest": round(max(solves), 1),
        },
        "solve_50_steps_s": round(solve_seconds(long_task), 2),
        "startup_s": round(statistics.median(run_python(STARTUP)[0] for _ in range(5)), 2),
        "peak_memory_4096_envs_mb": peak_mb("ToolRecovery-v0"),
        "peak_memory_4096_hard_envs_mb": peak_mb("ToolRecoveryHard-v0"),
    }
    for name, result in results.items():
        print(f"{name}: {result}")
    write_json(Path(__file__).parent / "results" / "speed.json", results)


if __name__ == "__main__":
    main()
