"""Whether a run is marked as failed."""

import json
from collections.abc import Mapping
from typing import Any

from recov_env._util.errors import brief

_MARKS = ("success", "win", "passed", "reward")
_FLAGS = ("completed", "resolved")
_ENDINGS = ("status", "termination_reason")
_BAD_ENDINGS = {
    *("failed", "failure", "error", "incomplete", "cancelled", "timeout"),
    *("max_steps", "too_many_errors", "agent_error", "user_error", "infrastructure_error"),
}
_HOLDERS = "reward_info info metadata meta result results outcome eval evaluation metrics scores"


def failure_of(record: Mapping[str, Any]) -> str | None:
    """The mark that says so. Those at the top are the last word, and must be numbers."""
    for key in _MARKS:
        if not isinstance(mark := record.get(key), int | float | None):
            raise ValueError(f"{key} must be a number, true or false, not {brief(mark)}")
    scores = record.get("scores") if "messages" in record else None
    for name, score in scores.items() if isinstance(scores, dict) else ():
        if isinstance(score, dict) and score.get("value") in ("I", "P", "N", 0):  # Inspect's
            return f"scores.{name} is {brief(score['value'])}"
    level = {"": record}
    for _ in range(3):
        marks = {
            f"{path}{key}": holder[key]
            for path, holder in level.items()
            for key in (*_MARKS, *_FLAGS)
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
