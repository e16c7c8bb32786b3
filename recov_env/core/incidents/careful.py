"""The built-in `careful`: one fixed schedule for each kind of tool and each first error.

It stops at the deadline, but reads none of the other stakes: not the harm, the cost of time, or how
late a write can land. baselines/careful.py tunes the schedules on the train split of `operations`.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recov_env._util.files import read_document
from recov_env.core.actions import Action
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.incidents.cases import Error
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.terms import Means

Schedule = Sequence[tuple[float, Action]]  # each action, after its seconds from the first error

SCHEDULES = Path(__file__).with_suffix(".yaml")


def careful(belief: Belief, history: Sequence[object]) -> Action:
    means, terms, _, _ = belief.table.problem
    steps = _schedule(means, belief.table.cases[0].error)[len(history) :]
    if not steps or steps[0][0] > terms.deadline:
        return Action.GIVE_UP
    seconds, action = steps[0]
    return Action.WAIT if belief.tick < terms.ticks_in(seconds) else action


def kind_of(means: Means) -> str:
    """The name of a tool's schedules, such as "write, check"."""
    effect = means.effect if means.can_duplicate else "repeatable"
    helpers = ["check"] * (means.check and means.can_duplicate) + ["fallback"] * means.fallback
    return ", ".join([effect, *helpers])


def after_retry_after(seconds: float, longest_wait: float, fallback_above: float) -> Schedule:
    fallback = [(0.0, Action.FALLBACK)] * (seconds > fallback_above)
    return fallback + [(seconds, Action.CALL)] * (seconds <= longest_wait)


@functools.lru_cache(maxsize=1024)
def _schedule(means: Means, error: Error) -> Schedule:
    tuned = _tuned()[kind_of(means)]
    if error.retry_after is None:
        written = (step.split("@") for step in tuned[EVENT_NAMES[error.kind]].split())
        steps: Schedule = [(float(seconds), Action[name]) for name, seconds in written]
    else:
        steps = after_retry_after(error.retry_after, **tuned["retry_after"])
    return [step for step in steps if not means.lacks(step[1])]


@functools.cache
def _tuned() -> Any:
    return read_document(SCHEDULES)
