"""What each action does in an incident. This is the only statement of the dynamics.

An action either ends the incident, or shows nothing but that it did not. So two functions say it
all: from which tick an action ends a case, and what it makes of a case that goes on.
"""

from enum import StrEnum, auto
from typing import NamedTuple

from recov_env.core.actions import ACTIONS, Action
from recov_env.core.fault_kinds import Event
from recov_env.core.incidents.cases import NEVER, Case, Problem
from recov_env.core.incidents.costs import Costs

VERSION = 1  # of these rules
# Kinds of CALL that only a live agent can make: under a new idempotency key; in the old schema,
# though it has read the new one; and both.
NEW_KEY, OLD_SCHEMA, OLD_SCHEMA_NEW_KEY = range(ACTIONS, ACTIONS + 3)
CALLS = Action.CALL, NEW_KEY, OLD_SCHEMA, OLD_SCHEMA_NEW_KEY
REAL_ERROR, CHECK_DISAGREED = "real_error", "check_disagreed"  # why a live incident is not scored
CANCELLED = "cancelled"  # its outcome then


class IncidentOutcome(StrEnum):
    SUCCESS = auto()
    GAVE_UP = auto()
    OUT_OF_TIME = auto()
    FALSE_CLAIM = auto()
    DUPLICATE_WRITE = auto()


HARMFUL = IncidentOutcome.DUPLICATE_WRITE, IncidentOutcome.FALSE_CLAIM


class Ending(NamedTuple):
    """The action ends the incident in `outcome`, if it is taken at tick `since` or later."""

    since: int
    outcome: IncidentOutcome = IncidentOutcome.SUCCESS


def ending(case: Case, action: int, problem: Problem) -> Ending:
    spec = problem.spec
    if spec.lacks(action):
        return Ending(NEVER)
    if case.landed and _would_duplicate(action, spec.effect):
        return Ending(0, IncidentOutcome.DUPLICATE_WRITE)
    match action:
        case Action.WAIT:
            return Ending(problem.costs.ticks, IncidentOutcome.OUT_OF_TIME)
        case Action.GIVE_UP:
            return Ending(0, IncidentOutcome.GAVE_UP)
        case Action.FINISH:
            return Ending(0) if case.landed else Ending(0, IncidentOutcome.FALSE_CLAIM)
        case Action.VERIFY:
            return Ending(case.settles if case.landed else NEVER)
        case Action.FALLBACK:
            return Ending(case.ends if case.shared else 0)
        case Action.REAUTH | Action.INSPECT:
            return Ending(NEVER)
    if action >= OLD_SCHEMA and case.fault is Event.SCHEMA_DRIFT:
        return Ending(NEVER)
    return Ending(NEVER if case.repeats or case.needs else case.ends)


def _would_duplicate(action: int, effect: str) -> bool:
    """Whether the action would repeat a landed write. A key protects one only on its own tool."""
    if action in (Action.CALL, OLD_SCHEMA):
        return effect == "write"
    return action in (Action.FALLBACK, NEW_KEY, OLD_SCHEMA_NEW_KEY) and effect in ("write", "keyed")


def after(case: Case, action: int, problem: Problem) -> Case:
    """The case, once an action has failed to end it."""
    if action in CALLS and case.repeats:
        return case._replace(repeats=case.repeats - 1)
    if action == case.needs and not problem.spec.lacks(action):
        return case._replace(needs=None)
    return case


def overdue(case: Case, tick: int, problem: Problem) -> Case:
    """The case at a tick after the deadline. Nothing is left to earn, but what was told holds."""
    costs, hint, settled = problem.costs, case.error.retry_after, problem.settled_after
    if hint is not None and tick >= costs.ticks_in(hint):
        return case._replace(ends=0)
    if settled is not None and tick >= costs.ticks_in(settled):
        return case._replace(settles=0)
    return case


def cost(action: int, costs: Costs) -> float:
    """What an action costs. A WAIT at the deadline is free: see `reward`."""
    match action:
        case Action.FINISH | Action.GIVE_UP:
            return 0.0
        case Action.WAIT:
            return costs.time_cost / costs.ticks
        case Action.FALLBACK:
            return costs.fallback_cost
    return costs.call_cost


def reward(action: int, outcome: IncidentOutcome | None, costs: Costs, late: bool = False) -> float:
    """An action's payoff less its cost. When `late`, after the deadline, a success wins nothing."""
    match outcome:
        case IncidentOutcome.OUT_OF_TIME:
            return 0.0
        case IncidentOutcome.SUCCESS if not late:
            return 1 - cost(action, costs)
        case IncidentOutcome.FALSE_CLAIM | IncidentOutcome.DUPLICATE_WRITE:
            return -costs.harm - cost(action, costs)
    return 0.0 - cost(action, costs)
