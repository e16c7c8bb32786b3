"""Time and peak memory of whole commands, at their usual size and at ten times it.

Run `python benchmarks/command_speed.py [NAME]...` on an idle machine. It updates
results/command_speed.json.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recov_env import generate_tasks
from recov_env._util.files import write_json
from recov_env._util.hashing import pick

RESULTS = Path(__file__).parent / "results" / "command_speed.json"

Cost = dict[str, float]


def cost(*arguments: object, **variables: str) -> Cost:
    """A small process stands between, since a child's peak memory starts from its parent's."""
    code = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    recov = [os.fspath(Path(sys.executable).with_name("recov")), *map(str, arguments)]
    command, env = [sys.executable, "-c", code, *recov], os.environ | variables
    seconds, kilobytes = subprocess.check_output(command, env=env).split()
    return {"seconds": round(float(seconds), 2), "mb": round(int(kilobytes) * 1024 / 1e6)}


def usage(folder: Path) -> Cost:
    return sorted((cost("--help") for _ in range(7)), key=lambda each: each["seconds"])[3]


def law(folder: Path) -> dict[str, Any]:
    one, two = (cost("law", "--workers", count) for count in (1, 2))
    return {"one": one, "two": two, "ratio": round(one["seconds"] / two["seconds"], 2)}


def paladin_data(folder: Path) -> dict[int, Cost]:
    return {n: cost("paladin", "data", "--count", n, "--out", folder / "d") for n in (5000, 50_000)}


def pipeline(folder: Path) -> Cost:
    return cost("pipeline")


def task_file(path: Path, tasks: int, steps: int) -> Path:
    kinds = [
        {"tool": effect, "effect": effect, **fallback}
        for effect in ("read", "write", "idempotent")
        for fallback in ({}, {"fallback": "backup"})
    ]
    plans = ([pick(kinds, task, step) for step in range(steps)] for task in range(tasks))
    path.write_text("\n".join(json.dumps({"id": str(n), "steps": p}) for n, p in enumerate(plans)))
    return path


def evaluation(folder: Path) -> dict[str, Cost]:
    sizes = {
        "usual": (10_000, 64, 5),
        "10x_episodes": (100_000, 64, 5),
        "10x_tasks": (10_000, 640, 5),
        "10x_steps": (10_000, 64, 50),
    }
    return {
        name: cost(
            *("eval", "playbook", "--episodes", episodes, "--out", folder / name),
            *("--tasks", task_file(folder / "tasks.jsonl", tasks, steps)),
        )
        for name, (episodes, tasks, steps) in sizes.items()
    }


def first_run(folder: Path) -> Cost:
    """With no kernel compiled yet, as after installing."""
    runs = [cost("eval", "playbook", NUMBA_CACHE_DIR=str(folder / str(n))) for n in range(3)]
    return sorted(runs, key=lambda each: each["seconds"])[1]


def exact(folder: Path) -> Cost:
    """On 1,000 tasks with their own noise."""
    path = folder / "tasks.jsonl"
    path.write_text("\n".join(map(json.dumps, generate_tasks(1000, split="test"))))
    return cost("eval", "playbook", "--exact", "--tasks", path)


def hard_training(folder: Path) -> dict[str, Cost]:
    """For its memory. With the reward of regret, the oracle solves every task."""
    train = "train", "--env-id", "ToolRecoveryHard-v0", "--steps", 500_000
    return {
        reward: cost(*train, "--reward", reward, "--out", folder / reward)
        for reward in ("return", "regret")
    }


_ALL = usage, law, paladin_data, pipeline, evaluation, first_run, exact, hard_training
MEASURES: dict[str, Callable[[Path], object]] = {each.__name__: each for each in _ALL}

if __name__ == "__main__":
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    cost("eval", "oracle", "--chat", "--episodes", 100)  # compiles the engine, if need be
    for name in sys.argv[1:] or MEASURES:
        with tempfile.TemporaryDirectory() as scratch:
            results[name] = MEASURES[name](Path(scratch))
        print(name, results[name], flush=True)
        write_json(RESULTS, results)
