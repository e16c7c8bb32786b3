"""The observation "raw": the last action and what it showed, the task, and the units left.

The task is given from the pending step on. It has one profile for its primary tools and one for
its fallbacks, but `stale` is a step's own, since suites and importers set it step by step.
"""

import numpy as np

from recov_env.core.actions import Action, Slot
from recov_env.core.fault_kinds import EVENT_NAMES, Event
from recov_env.core.plans import full
from recov_env.core.plans import observation as summary
from recov_env.core.plans.observation import SLOTS, Observation, each
from recov_env.core.plans.shown import Shown
from recov_env.core.plans.tails import NONE, Tails
from recov_env.core.plans.world import Shape

_WAITS = (1, 2, 3)
_STALE = summary.RATES.index("stale")

SHOWN_BLOCK = (
    *each(["action"], [action.name.lower() for action in Action]),
    *each(["event"], EVENT_NAMES),
    *(f"retry_after.{waits}" for waits in _WAITS),
    *each(("repaired", "revoked"), SLOTS),
    *("result", "step_done", "all_done"),
)
_STEP = (*summary.KIND, *each(SLOTS, ["rate.stale"]))
TASK_BLOCK = (
    *each([f"steps.{n}" for n in range(full.MOST_STEPS)], _STEP),
    *(name for name in summary.BOTH_RATES if not name.endswith(".stale")),
    *summary.TERMS,
)
FIELDS = (*SHOWN_BLOCK, *TASK_BLOCK, *summary.UNITS_BLOCK)
SHOWN_SIZE, TASK_SIZE = len(SHOWN_BLOCK), len(TASK_BLOCK)


def misfit(shapes: tuple[Shape, ...]) -> str | None:
    """Why this observation cannot hold a task, if it cannot."""
    primaries, fallbacks = {shape.primary for shape in shapes}, {shape.fallback for shape in shapes}
    for tools, profiles in (("primary tools", primaries), ("fallbacks", fallbacks)):
        if len(profiles) > 1 and len({each._replace(stale=0) for each in profiles if each}) > 1:
            return f"its {tools} differ in rates other than stale, which only 'full' can show"
    return full.misfit(shapes)


def encode_shown(shown: Shown) -> list[bool]:
    return [
        *(shown.action is action for action in Action),
        *(shown.event is event for event in Event),
        *(shown.retry_after == waits for waits in _WAITS),
        *(*shown.repaired, *shown.revoked, shown.result, shown.step_done, shown.all_done),
    ]


def encode_task(tails: Tails, effort: float, harm: float, gamma: float) -> Observation:
    ahead, rates = tails.ahead(full.MOST_STEPS), summary.encode_rates(tails)
    kinds = np.array([summary.encode_kind(shape) for shape in tails.shapes], np.float32)
    reads = kinds[:, [summary.KIND.index("read")]]
    steps = summary.side_by_side(np.hstack([kinds, reads * rates[:, :, _STALE]]), ahead)
    has_fallback = (ahead != NONE) & (tails.profile_rows[ahead, Slot.FALLBACK] != NONE)
    first_with_one = ahead[np.arange(len(ahead)), has_fallback.argmax(axis=1)]
    others = np.delete(rates, _STALE, axis=2)
    profiles = others[tails.shape_rows, Slot.PRIMARY], others[first_with_one, Slot.FALLBACK]
    return np.hstack([steps, *profiles, summary.encode_costs(tails, effort, harm, gamma)])
