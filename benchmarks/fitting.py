"""How well `recov fit` recovers a known profile, and how good `recov advise`'s playbook is.

Run `python benchmarks/fitting.py`; it writes results/fitting.json.
"""

import csv
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from call_log import PROFILE, logged_calls
from commands import recov

from recov_env import evaluate
from recov_env._util.files import write_json
from recov_env.advice.plans import wording
from recov_env.advice.plans.playbook import distil
from recov_env.core.noise import Rates
from recov_env.core.plans.engine.engine import Engine, best_actions
from recov_env.core.plans.engine.records import Floats, Records
from recov_env.envs.settings import Settings
from recov_env.policies.batch import BatchPolicy, Memory, certainly
from recov_env.policies.builtin import Scripted


class OracleFor(BatchPolicy):
    """The oracle of one noise, playing under another."""

    def __init__(self, noise: Mapping[str, Any]) -> None:
        super().__init__("fitted oracle")
        self._believed = Settings.of(split="test", noise=noise).engine

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        tables, believed = self._believed.tables, lanes.copy()
        believed["tail"] = tables.first_tail[lanes["task"]]
        for step in range(lanes["step"].max()):
            later = lanes["step"] > step
            believed["tail"][later] = tables.tails["following"][believed["tail"][later]]
        return certainly(best_actions(self._believed.q_values(believed))), memory


def write_log(path: Path, rows: Iterable[Mapping[str, Any]], without: str = "") -> Path:
    with path.open("w", newline="") as file:
        names = [name for name in next(logged_calls(1)) if name != without]
        writer = csv.DictWriter(file, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def fitted(without: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        log = write_log(Path(folder, "log.csv"), logged_calls(100_000), without)
        noise = recov("fit", log)["noise"] | {"tools": {}}
    gaps = {name: np.abs(np.subtract(noise[name], true)).max() for name, true in PROFILE.items()}
    report = evaluate(OracleFor(noise), noise=PROFILE, episodes=100_000)
    return {
        "largest_error_of_a_rate": round(max(gaps[name] for name in Rates._fields[:7]), 4),
        "errors": {name: round(gap, 4) for name, gap in gaps.items()},
        "fitted_oracle_err": round(report.err, 6),
        "fitted_oracle_err_ci": [round(end, 6) for end in report.err_ci],
    }


def advised() -> dict[str, Any]:
    playbook, on_train = distil(Settings.of())
    on_test = evaluate(Scripted("playbook", playbook), exact=True)
    rules = len(wording.rules(playbook, 1))
    return {"rules": rules, "train_err": round(on_train.err, 4), "test_err": round(on_test.err, 4)}


if __name__ == "__main__":
    results = {"with_ids": fitted(""), "without_ids": fitted("request_id"), "advice": advised()}
    print(results)
    write_json(Path(__file__).parent / "results" / "fitting.json", results)
