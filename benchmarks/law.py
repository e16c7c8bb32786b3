"""The ERR–ES law on every benchmark, with built-in policies and PPO checkpoints.

Run `python benchmarks/law.py DATA` in the checkout, after learning.py. DATA is a folder with bfcl/,
api_bank/, toolbench/ and traces/tau_airline.json. It writes results/law.json and docs/law.png, and
the whole report to runs/law/report.html.
"""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from commands import recov

from recov_env._util.files import write_json
from recov_env.studies.law.cells import Cell, grouped, verdict
from recov_env.tasks.plans.loading import SUITES

RUNS = Path("runs", "law")
PPO = Path("runs", "learning", "ppo-0")
IMPORTS = {
    "bfcl": ("bfcl", "bfcl"),
    "api-bank": ("api-bank", "api_bank"),
    "toolbench": ("toolbench", "toolbench"),
    "tau-bench": ("openai", "traces/tau_airline.json"),
}
COMPETENT = 0.1  # observed post-failure regret


def summary(cells: list[Cell]) -> dict[str, Any]:
    whole = verdict("", cells)
    competent = [c for c in cells if c["observed"] is not None and c["observed"] <= COMPETENT]
    return {
        **{name: getattr(whole, name) for name in ("cells", "holds", "breaks", "no_faults")},
        "competent_cells": len(competent),
        "competent_holds": verdict("", competent).holds,
        "one_minus_es_holds": whole.oracle_free_holds,
        "worst_residual": whole.worst and round(whole.worst["residual"], 3),
        "main_source": whole.main_source,
    }


def main(data: Path) -> None:
    suites = {name: name for name in SUITES}
    for name, (source, path) in IMPORTS.items():
        suites[name] = recov("import", source, data / path, "--out", RUNS / f"{name}.jsonl")["out"]

    def sweep(name: str) -> Any:
        return recov("law", "built-ins", PPO, "--tasks", suites[name], "--out", RUNS / name)

    with ThreadPoolExecutor(2) as pool:
        by_suite = dict(zip(suites, pool.map(sweep, suites), strict=True))
    every = [cell for cells in by_suite.values() for cell in cells]
    results = {
        "all": summary(every),
        "by_benchmark": {
            name: {"tasks": c[0]["tasks"], **summary(c)} for name, c in by_suite.items()
        },
        **{
            f"by_{key}": {name: summary(c) for name, c in grouped(every, key).items()}
            for key in ("policy", "condition")
        },
    }
    write_json(Path(__file__).parent / "results" / "law.json", results)
    recov("report", *(RUNS / name for name in suites), PPO, "--out", RUNS / "report.html")
    shutil.copy(RUNS / "report-files" / "law.png", Path("docs", "law.png"))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
