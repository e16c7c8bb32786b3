"""The built-in agents, and PPO on three seeds, on the test split of `operations`.

Run `python benchmarks/operations.py` in the checkout. It writes results/operations.json. The models
train on ToolIncident-v1 with tool="varied", and are kept in runs/operations for the next time.
"""

import time
from pathlib import Path
from typing import Any

import recov_env
from recov_env import live
from recov_env._util.files import read_document, write_json
from recov_env.training.sb3.recipe import INCIDENT_RECIPE, Recipe
from recov_env.training.sb3.training import train

SEEDS = 0, 1, 2
EPISODES = 4000
METRICS = "err", "err_ci", "payoff", "payoff_ci", "tsr", "duplicates"


def trained(seed: int) -> tuple[Path, float]:
    """The model's folder, and the minutes of one core that it took, with its curve."""
    folder = Path("runs", "operations", f"seed-{seed}")
    if not (timing := folder / "minutes.json").exists():
        start = time.process_time()
        train(Recipe.read(INCIDENT_RECIPE), seed, {"tool": "varied"}, folder)
        write_json(timing, round((time.process_time() - start) / 60, 1))
    return folder, read_document(timing)


def row(report: Any) -> dict[str, Any]:
    return {name: getattr(report, name) for name in METRICS}


if __name__ == "__main__":
    models = {f"PPO, seed {seed}": trained(seed) for seed in SEEDS}
    agents: dict[str, Any] = {name: name for name in ("oracle", "careful", "backoff")}
    agents |= {name: folder for name, (folder, _) in models.items()}
    reports = {
        n: live.evaluate(agent, "operations", episodes=EPISODES) for n, agent in agents.items()
    }
    results = {name: row(each) | {"incidents": each.incidents} for name, each in reports.items()}
    for name, (_, minutes) in models.items():
        gap = recov_env.compare(reports[name], reports["careful"])
        results[name] |= {"minutes": minutes, "less_careful": row(gap)}
    results["PPO, mean"] = row(recov_env.aggregate([reports[name] for name in models]))
    write_json(Path(__file__).parent / "results" / "operations.json", results)
    for name, found in results.items():
        print(f"{name}: ERR {found['err']:.4f}, payoff {found['payoff']:.3f}")
