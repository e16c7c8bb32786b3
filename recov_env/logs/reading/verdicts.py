"""Whether a run is marked as failed."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from recov_env._util.errors import brief

MARKS = ("success", "win", "passed", "reward")
_FLAGS = ("completed", "resolved")
_ENDINGS = ("status", "termination_reason")
_BAD_ENDINGS = {
    *("failed", "failure", "error", "incomplete", "cancelled", "timeout"),
    *("max_steps", "too_many_errors", "agent_error", "user_error", "infrastructure_error"),
}
_HOLDERS = "reward_info info metadata meta result results outcome eval evaluation metrics scores"


def failure_of(record: Mapping[str, Any]) -> str | None:
    """The mark that says a run failed, or None. Those at the top decide, and must be numbers."""
    for key in MARKS:
        if not isinstance(mark := record.get(key), int | float | None):
            raise ValueError(f"{key} must be a number, true or false, not {brief(mark)}")
    if "messages" in record and (failure := next(_of_inspect(record), None)):
        return failure
    level = {"": record}
    for _ in range(3):
        marks = {
            f"{path}{key}": holder[key]
            for path, holder in level.items()
            for key in (*MARKS, *_FLAGS)
            if isinstance(holder.get(key), int | float)
        }
        if marks:
            low = (f"{key} is {json.dumps(mark)}" for key, mark in marks.items() if not mark >= 1)
            return next(low, None)
        level = {
            f"{path}{key}.": holder[key]
            for path, holder in level.items()
            for key in _HOLDERS.split()
            if isinstance(holder.get(key), dict)
        }
    endings = (key for key in _ENDINGS if str(record.get(key)).lower() in _BAD_ENDINGS)
    return next((f"{key} is {brief(record[key])}" for key in endings), None)


def _of_inspect(sample: Mapping[str, Any]) -> Iterator[str]:
    scores = sample.get("scores")
    for name, score in scores.items() if isinstance(scores, dict) else ():
        value = score.get("value") if isinstance(score, dict) else None
        if value in ("I", "P", "N") or (isinstance(value, int | float) and value < 1):
            yield f"scores.{name} is {brief(value)}"
    if "epoch" in sample:
        endings = {"error": "it crashed", "limit": "a limit stopped it"}
        yield from (words for key, words in endings.items() if sample.get(key))
