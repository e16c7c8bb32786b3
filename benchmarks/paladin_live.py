"""PALADIN with real tool calls: Granite 350M, tuned and not, on the live test workflows.

Run `python benchmarks/paladin_live.py` in the checkout. Runs go to runs/live-models and resume from
there. It writes results/paladin_live.json as each run ends.
"""

from pathlib import Path
from typing import Any

from commands import recov
from live_runs import RUNS, SMALL, difference, played, summary

from recov_env._util.files import write_json

EPISODES = 48  # each test task once
RESULTS = Path(__file__).parent / "results" / "paladin_live.json"
TUNED = RUNS / "paladin"
UNTUNED = {"model": SMALL}
PALADIN = {"model": SMALL, "adapter": "paladin/adapter", "agent": "paladin"}
AGENTS = {
    "untuned": UNTUNED,
    "tuned": PALADIN,
    "tuned-retrieval": PALADIN | {"retrieval": "hybrid"},
    "reflect": UNTUNED | {"agent": "reflect"},
    "critic": UNTUNED | {"agent": "critic"},
}


def fine_tune() -> None:
    if not (data := TUNED.with_suffix(".jsonl")).exists():
        how = "--inject", 0.6, "--retrieval", "hybrid", "--count", 400
        recov("paladin", "live-data", *how, "--out", data)
    recipe = "--recipe", "baselines/paladin_live.yaml"
    recov("paladin", "train", data, *recipe, "--out", TUNED, "--wandb")


def main() -> None:
    fine_tune()
    results: dict[str, dict[str, Any]] = {}
    for faults, inject, names in (("no-faults", 0, ("untuned", "tuned")), ("faults", 1, AGENTS)):
        reports = {}
        for name in names:
            report = played(f"{name}-{faults}", AGENTS[name], EPISODES, inject=inject)
            reports[name] = report
            gain = {"less_untuned": difference(report, reports["untuned"])}
            results.setdefault(faults, {})[name] = summary(report) | gain
            write_json(RESULTS, results)


if __name__ == "__main__":
    main()
