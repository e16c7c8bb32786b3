"""The observation of ToolIncident: all that the oracle knows, as numbers in [0, 1].

The history counts only through the chances that it leaves, so those stand in for it.
"""

import functools
from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from recov_env.core.actions import Action
from recov_env.core.fault_kinds import EVENT_NAMES, FAULT_TABLE, OPAQUE_CAUSES
from recov_env.core.incidents.cases import NEVER
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.terms import HELPER_ROLES, ToolEffect


def observed(belief: Belief, version: int) -> dict[str, float]:
    """Each entry by name, in order."""
    means, terms, _, _ = belief.table.problem
    cases, chances = zip(*belief.cases(), strict=True)
    error = cases[0].error
    soonest = min(min(case.ends for case in cases), terms.ticks + 1)
    events = {
        **{
            f"cause.{EVENT_NAMES[kind]}": [c.fault is kind for c in cases] for kind in OPAQUE_CAUSES
        },
        "landed": [case.landed for case in cases],
        "shared": [case.shared for case in cases],
        "fails_once_more": [case.repeats == 1 for case in cases],
        "fails_twice_more": [case.repeats == 2 for case in cases],
        "needs_reauth": [case.needs is Action.REAUTH for case in cases],
        "needs_inspect": [case.needs is Action.INSPECT for case in cases],
        "never_ends": [case.ends == NEVER for case in cases],
    }
    costs = ("time_cost", "call_cost", "fallback_cost", "harm")
    entries = {
        **{f"error.{EVENT_NAMES[kind]}": error.kind is kind for kind in FAULT_TABLE},
        "has_retry_after": error.retry_after is not None,
        "time_gone": belief.tick / terms.ticks,
        "at_deadline": belief.tick == terms.ticks,
        "soonest_end": soonest / (terms.ticks + 1),
        "ticks_to_soonest_end": _squashed(max(0, soonest - belief.tick)),
        "chance.call_ends_it": belief.chance_to_end(Action.CALL),
        "chance.fallback_ends_it": belief.chance_to_end(Action.FALLBACK),
        **{f"chance.{name}": _chance(holds, chances) for name, holds in events.items()},
        **{f"effect.{effect}": means.effect == effect for effect in get_args(ToolEffect)},
        **{f"has_{role}": getattr(means, role) for role in HELPER_ROLES},
        "ticks": _squashed(terms.ticks / 60),
        **{name: _squashed(getattr(terms, name)) for name in costs},
    }
    if version == 0:
        return entries
    unsettled = [case.settles for case in cases if case.settles > belief.tick]
    return entries | {
        "chance.check_ends_it": belief.chance_to_end(Action.VERIFY),
        "chance.in_flight": _chance([case.settles > belief.tick for case in cases], chances),
        "chance.never_settles": _chance([case.settles == NEVER for case in cases], chances),
        "chance.fails_more_often": _chance([case.repeats > 2 for case in cases], chances),
        "latest_settling": min(max(unsettled, default=0), terms.ticks + 1) / (terms.ticks + 1),
    }


@functools.lru_cache(maxsize=2**15)
def observe(belief: Belief, version: int) -> NDArray[np.float32]:
    """The array is shared: copy it."""
    return np.array(list(observed(belief, version).values()), np.float32)


def _chance(holds: Sequence[bool], chances: Sequence[float]) -> float:
    return min(1.0, float(np.dot(holds, chances)))


def _squashed(value: float) -> float:
    return value / (1 + value)
