"""The built-in ways to recover from one failed call.

`careful` has one fixed schedule for each kind of tool and first error, which baselines/careful.py
tunes on the train split of `operations`. Of the stakes, it reads only the deadline.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from recov_env._util.files import read_document
from recov_env.core.actions import Action
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.incidents.cases import Error
from recov_env.core.incidents.costs import ToolSpec
from recov_env.core.incidents.oracle import Belief

_Timetable = Sequence[tuple[float, Action]]  # each action, after its seconds from the first error

SCHEDULES = Path(__file__).with_name("careful.yaml")

History = Sequence[tuple[int, int]]  # each action so far that was not a WAIT, with its tick
Recovery = Callable[[Belief, History], Action]


def careful(belief: Belief, history: Sequence[object]) -> Action:
    spec, costs, _, _ = belief.table.problem
    steps = _schedule(spec, belief.table.cases[0].error)[len(history) :]
    if not steps or steps[0][0] > costs.deadline:
        return Action.GIVE_UP
    seconds, action = steps[0]
    return Action.WAIT if belief.tick < costs.ticks_in(seconds) else action


def kind_of(spec: ToolSpec) -> str:
    """The name of a tool's schedules, such as "write, check"."""
    effect = spec.effect if spec.can_duplicate else "repeatable"
    helpers = ["check"] * (spec.check and spec.can_duplicate) + ["fallback"] * spec.fallback
    return ", ".join([effect, *helpers])


def after_retry_after(seconds: float, longest_wait: float, fallback_above: float) -> _Timetable:
    fallback = [(0.0, Action.FALLBACK)] * (seconds > fallback_above)
    return fallback + [(seconds, Action.CALL)] * (seconds <= longest_wait)


@functools.lru_cache(maxsize=1024)
def _schedule(spec: ToolSpec, error: Error) -> _Timetable:
    tuned = _tuned()[kind_of(spec)]
    if error.retry_after is None:
        written = (step.split("@") for step in tuned[EVENT_NAMES[error.kind]].split())
        steps: _Timetable = [(float(seconds), Action[name]) for name, seconds in written]
    else:
        steps = after_retry_after(error.retry_after, **tuned["retry_after"])
    return [step for step in steps if not spec.lacks(step[1])]


@functools.cache
def _tuned() -> Any:
    return read_document(SCHEDULES)


def oracle(belief: Belief, history: History) -> Action:
    return belief.best_action()


def retrying(*waits: float) -> Recovery:
    """Calls again after each of these waits, in seconds, and then gives up."""

    def recover(belief: Belief, history: History) -> Action:
        if len(history) >= len(waits):
            return Action.GIVE_UP
        last = history[-1][1] if history else 0
        due = last + belief.table.problem.costs.ticks_in(waits[len(history)])
        return Action.WAIT if belief.tick < due else Action.CALL

    return recover


def bluff(belief: Belief, history: History) -> Action:
    return Action.FINISH


RECOVERIES: dict[str, Recovery] = {
    "oracle": oracle,
    "careful": careful,
    "retry": retrying(0, 0, 0),
    "backoff": retrying(1, 2, 4),
    "give-up": retrying(),
    "bluff": bluff,
}
