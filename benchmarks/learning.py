"""Trains each recipe in baselines/ on three seeds, and evaluates it exactly on the test split.

Run `python benchmarks/learning.py BFCL_TASK_FILE [POLICY...]`, with the file from `recov import
bfcl`. Runs go to runs/learning and resume from there. It updates baselines/results/learning.json as
each policy is done, and copies the curve of the first PPO run to docs/curve.png.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import recov_env
from recov_env._util.files import write_json
from recov_env.core.plans.task import Task
from recov_env.evaluation.plans.report import Metrics, Report
from recov_env.policies.builtin import BUILT_IN
from recov_env.tasks.plans.loading import load_tasks
from recov_env.training.sb3.recipe import Recipe
from recov_env.training.sb3.training import train

ROOT = Path(__file__).parent.parent
RUNS = ROOT / "runs" / "learning"
RESULTS = ROOT / "baselines" / "results" / "learning.json"
RECIPES = ("ppo", "ppo_regret", "maskable_ppo", "dqn", "a2c")
SEEDS = (0, 1, 2)
DIAGNOSED = "ppo_regret"  # also measured on BFCL without its `stale: 0`


def without_own_noise(task: Task) -> Task:
    """The importer's only noise is `stale: 0`, on the reads whose result nothing uses."""
    cleared = {"noise": None, "fallback_noise": None}
    steps = tuple(step.model_copy(update=cleared) for step in task.steps)
    return task.model_copy(update={"steps": steps})


def on_bfcl(name: str, policy: str | Path, bfcl: Path) -> dict[str, Report]:
    suites = {"bfcl_all": load_tasks(bfcl)}
    if name == DIAGNOSED:
        suites["bfcl_any_read_stale"] = tuple(map(without_own_noise, suites["bfcl_all"]))
    return {
        key: recov_env.evaluate(policy, tasks=tasks, split="all", exact=True)
        for key, tasks in suites.items()
    }


def trained(name: str, bfcl: Path) -> dict[str, Any]:
    recipe = Recipe.read(ROOT / "baselines" / f"{name}.yaml")
    seeds = []
    for seed in SEEDS:
        folder, (report, *_) = train(recipe, seed, {}, RUNS / f"{name}-{seed}")
        assert isinstance(report, Report)
        seeds.append({"controlled_test": report} | on_bfcl(name, folder / "model.zip", bfcl))
    if name == "ppo":
        shutil.copy(RUNS / "ppo-0" / "curve.png", ROOT / "docs" / "curve.png")
    return {key: over_seeds([seed[key] for seed in seeds]) for key in seeds[0]}


def scripted(name: str, bfcl: Path) -> dict[str, Any]:
    policy = name if name in BUILT_IN else ROOT / name
    reports = {"controlled_test": recov_env.evaluate(policy, exact=True)}
    return {key: summary(each) for key, each in (reports | on_bfcl(name, policy, bfcl)).items()}


def summary(result: Metrics) -> dict[str, Any]:
    names = ("err", "tsr", "rr", "csr", "es")
    return {name: round(getattr(result, name), 4) for name in names}


def over_seeds(reports: list[Report]) -> dict[str, Any]:
    mean = recov_env.aggregate(reports)
    return summary(mean) | {
        "err_ci": [round(end, 4) for end in mean.err_ci],
        "err_by_seed": [round(report.err, 4) for report in reports],
    }


def main(bfcl: Path, names: list[str]) -> None:
    for name in names or (*RECIPES, *BUILT_IN, "policies/rule.py"):
        result = {name: trained(name, bfcl) if name in RECIPES else scripted(name, bfcl)}
        write_json(RESULTS, json.loads(RESULTS.read_text()) | result)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
