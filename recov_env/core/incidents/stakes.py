"""What can be at stake in a task, and the kinds of tool that tasks are made of.

Both are short lists, so that tasks share the oracle's solves.
"""

import itertools
from collections.abc import Collection
from typing import NamedTuple

from recov_env.core.incidents.terms import Means, Terms

HARMS = (1, 5, 30)
DEADLINES = (10, 30, 150)  # seconds, in ticks of 1 s, so that every wait counts as it is
TIME_COSTS = (0.1, 3.0)  # for the whole deadline: a job in the background, or a person who waits
WRITE_DELAYS = (0, 10, 120)  # seconds
TASK_TERMS = "deadline", "tick", "time_cost", "harm"  # those that stakes set; a run sets the rest


class Stakes(NamedTuple):
    """A task's terms, and how late its writes can take effect."""

    terms: Terms
    settles_within: float  # seconds; 0 where no write is ever late

    def applied_to(self, means: Means) -> Means:
        """One of TOOL_KINDS, as it is in a task with these stakes."""
        return means._replace(settles_within=self.settles_within) if means.can_duplicate else means


def refuse_terms(given: Collection[str]) -> None:
    """For the terms that a user has given beside tasks with stakes of their own."""
    if names := [name for name in TASK_TERMS if name in given]:
        raise ValueError(
            f"each task of this suite states its own {', '.join(names)}, so give none. "
            "Of the terms, only call_cost and fallback_cost can be set"
        )


# Each is as likely as any other.
STAKES = tuple(
    Stakes(Terms(deadline, time_cost=time_cost, harm=harm), delay)
    for harm, deadline, time_cost, delay in itertools.product(
        HARMS, DEADLINES, TIME_COSTS, WRITE_DELAYS
    )
)

# With about the share of the calls in `operations` that each kind gets.
TOOL_KINDS = {
    Means("read", reauth=True, inspect=True): 0.10,
    Means("read", fallback=True, reauth=True, inspect=True): 0.10,
    Means("idempotent", reauth=True, inspect=True): 0.10,
    Means("keyed", reauth=True, inspect=True): 0.15,
    Means("write", check=True, reauth=True, inspect=True): 0.40,
    Means("write", fallback=True, reauth=True, inspect=True): 0.15,
}
