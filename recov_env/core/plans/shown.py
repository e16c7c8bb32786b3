"""What one action shows the agent. With the task, these are all that its state is inferred from."""

from typing import NamedTuple

from recov_env.core.actions import Action
from recov_env.core.fault_kinds import Event
from recov_env.core.plans.rules import ActionResult, StepChange
from recov_env.core.plans.world import HEALTHY, State


class Shown(NamedTuple):
    action: Action | None = None  # None before the first
    event: Event | None = None
    retry_after: int = 0  # the WAITs that a 429 asks for
    repaired: tuple[bool, ...] = (False, False)  # what REAUTH or INSPECT reports of each tool
    revoked: tuple[bool, ...] = (False, False)
    result: bool = False  # a read's result has arrived
    step_done: bool = False
    all_done: bool = False


# What no branch of the rules gives: the start, and each action when it is not affordable.
START, FIRST_UNAFFORDABLE = 0, 1
UNBRANCHED = (Shown(), *(Shown(action, Event.IDLE) for action in Action))


def shown_by(before: State, action: Action, result: ActionResult) -> Shown:
    after, event = result.state, result.event
    if event is Event.RATE_LIMIT:
        return Shown(action, event, retry_after=after.tools[action].retry_after)
    if event is Event.OK and action in (Action.REAUTH, Action.INSPECT):
        tools = list(zip(before.tools, after.tools, strict=True))
        repaired = tuple(old != new == HEALTHY for old, new in tools)
        revoked = tuple(old != new and new.error is Event.GONE for old, new in tools)
        return Shown(action, event, repaired=repaired, revoked=revoked)
    return Shown(
        action,
        event,
        result=before.held is None and after.held is not None,
        step_done=result.step_change is StepChange.ADVANCE or after.done > before.done,
        all_done=after.done,
    )
