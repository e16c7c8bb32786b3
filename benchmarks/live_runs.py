"""Stored runs of a local model on the live `workflows` suite."""

from pathlib import Path
from typing import Any

from recov_env import compare, live
from recov_env._util.files import write_json

RUNS = Path("runs", "live-models")
SMALL, LARGE = "ibm-granite/granite-4.0-350m", "ibm-granite/granite-3.3-2b-instruct"
LOCAL = {"backend": "transformers", "dtype": "bfloat16", "concurrency": 20}
# The oracle needs at most 23 replies in 400 episodes of the train split.
REPLIES = {"mode": "native", "max_tokens": 128, "score_cut_replies": True, "max_replies": 24}
_KEPT = ("episodes", "incidents", "err", "err_ci", "tsr", "tsr_ci", "rr", "rr_ci", "outcomes")


def played(name: str, policy: dict[str, Any], episodes: int, **settings: Any) -> live.LiveReport:
    """Unless `inject` says otherwise, each call that the task needs fails at first."""
    write_json(file := RUNS / f"{name}.yaml", LOCAL | REPLIES | policy)  # JSON is YAML
    settings = {"inject": 1, "episodes": episodes, "out": RUNS / name, **settings}
    print(report := live.evaluate(file, "workflows", **settings), flush=True)
    return report


def summary(report: live.LiveReport) -> dict[str, Any]:
    worst = dict(list(report.regret_by_mistake.items())[:3])
    kept = {key: getattr(report, key) for key in (*_KEPT, "left_out", "mishaps")}
    return kept | {"worst_mistakes": worst}


def difference(report: live.LiveReport, other: live.LiveReport) -> dict[str, Any]:
    paired = compare(report, other).to_dict()
    return {key: paired[key] for key in ("err", "err_ci", "tsr", "tsr_ci")}
