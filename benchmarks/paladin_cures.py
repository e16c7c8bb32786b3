"""Our variant of PALADIN on SmolLM2-135M-Instruct, fine-tuned in rounds.

Run `python benchmarks/paladin_cures.py` in the checkout. The oracle plays the episodes of the first
round, and the model of the round before plays those of each later one. The second round, which is
the last to end within an hour of one core, and the third are tested. Runs go to runs/paladin-cures
and resume from there. It writes results/paladin_cures.json.
"""

import json
import resource
from pathlib import Path
from typing import Any

from commands import recov

from recov_env._util.files import write_json

RUNS = Path("runs", "paladin-cures")
RESULTS = Path(__file__).parent / "results" / "paladin_cures.json"
KEPT = ("episodes", "err", "err_ci", "tsr", "rr", "outcomes", "tokens_per_episode", "versus_first")
DATA = "--prompt", "brief", "--no-diagnoses", "--retrieval", "hybrid", "--hints", 0.8
RECIPE = "--recipe", "baselines/paladin_brief.yaml"
BATCH = 8
TURNS = {"oracle-states": 960, "own-states": 1600, "own-states-again": 1600}  # in each round


def tuned(name: str, start: str | None, seed: int) -> Any:
    """What the round took, and how its model does on the train split."""
    data, summary, turns = RUNS / f"{name}.jsonl", RUNS / f"{name}.json", TURNS[name]
    if summary.exists():
        return json.loads(summary.read_text())
    began = _cpu_minutes()
    if not data.exists():
        who = ("--player", RUNS / start / "retrieval.yaml") if start else ("--flawed", 0.5)
        recov("paladin", "data", *DATA, *who, "--count", turns // 3, "--seed", seed, "--out", data)
    how = *RECIPE, "--steps", turns // BATCH, *(("--start", RUNS / start) if start else ())
    trained = recov("paladin", "train", data, *how, "--out", RUNS / name, "--wandb")
    facts = {"turns": turns, "distinct_turns": trained["examples"]}
    facts["cpu_minutes"] = round(_cpu_minutes() - began, 1)
    (on_train,) = compared("train", RUNS / name / "retrieval.yaml", "--split", "train").values()
    write_json(summary, facts := facts | on_train)
    return facts


def compared(name: str, *arguments: object) -> dict[str, Any]:
    rows = recov("paladin", "compare", *arguments, "--out", RUNS / name)
    return {row["policy"]: {key: row.get(key) for key in KEPT} for row in rows}


def _cpu_minutes() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) / 60


def main() -> None:
    starts = zip(TURNS, (None, *TURNS), strict=False)
    results = {name: tuned(name, start, seed) for seed, (name, start) in enumerate(starts, 1)}
    _, second, third = (RUNS / name for name in TURNS)
    tested = second / "retrieval.yaml", third / "retrieval.yaml", third / "policy.yaml"
    test = compared("test", "backoff", *tested)
    write_json(RESULTS, {"train": results, "test": test})


if __name__ == "__main__":
    main()
