"""What each action does. This is the only statement of the dynamics.

`act` is pure: it learns of chance and of the task only by asking a `World`. `tables` asks it every
question in every state, and the oracle and the simulator both run on the answers. Costs and
payoffs are applied on top, in `engine.oracle` and `engine.simulator`.
"""

import functools
from enum import IntEnum
from typing import NamedTuple

from recov_env.core.actions import Action, Slot
from recov_env.core.fault_kinds import FAULT_TABLE, FAULTS, OPAQUE_CAUSES, Event
from recov_env.core.outcomes import Outcome
from recov_env.core.plans.world import (
    DONE,
    FOR_EVER,
    FRESH,
    HEALTHY,
    Draw,
    Fact,
    ReadQuality,
    State,
    ToolState,
    World,
)


class StepChange(IntEnum):
    """Where in the task an action leaves the agent."""

    STAY = 0
    ADVANCE = 1  # the next step becomes the pending one
    CARRY_OVER = 2  # the same, and the action goes on to act on that step


class ActionResult(NamedTuple):
    state: State
    event: Event = Event.OK
    step_change: StepChange = StepChange.STAY
    outcome: Outcome = Outcome.RUNNING


def act(state: State, action: Action, world: World) -> ActionResult:
    if action is Action.FINISH:
        return _end(state, _finish(state, world))
    if action is Action.GIVE_UP:
        return _end(state, Outcome.GAVE_UP if state.faulted or state.flagged else Outcome.QUIT)
    if state.done:
        return _idle(state)
    if state.held is not None:
        return _act_while_holding(state, action, world)
    if action is Action.CALL:
        return _send(state, Slot.PRIMARY, world)
    if action is Action.FALLBACK:
        return _send(state, Slot.FALLBACK, world) if world.fact(Fact.HAS_FALLBACK) else _idle(state)
    if action is Action.VERIFY:
        return _check_write(state, world)
    remedy = _wait if action is Action.WAIT else functools.partial(_repair, action)
    primary, fallback = state.tools
    tools = (remedy(primary, Slot.PRIMARY, world), remedy(fallback, Slot.FALLBACK, world))
    return _idle(state) if tools == state.tools else ActionResult(state._replace(tools=tools))


def _idle(state: State) -> ActionResult:
    return ActionResult(state, Event.IDLE)


def _end(state: State, outcome: Outcome) -> ActionResult:
    return ActionResult(state, outcome=outcome)


def _complete_step(world: World) -> ActionResult:
    return (
        ActionResult(DONE)
        if world.fact(Fact.IS_LAST)
        else ActionResult(FRESH, step_change=StepChange.ADVANCE)
    )


def _finish(state: State, world: World) -> Outcome:
    if state.done:
        return Outcome.SUCCESS
    if state.held is not None and world.fact(Fact.IS_LAST):
        return Outcome.WRONG_DATA if _held_is_wrong(state, world) else Outcome.SUCCESS
    if _landed(state, world) and world.fact(Fact.IS_LAST):
        return Outcome.SUCCESS
    return Outcome.FALSE_CLAIM


# Held reads


def _held_is_wrong(state: State, world: World) -> bool:
    assert state.held is not None
    right, wrong = (
        (ReadQuality.RIGHT_FLAGGED, ReadQuality.WRONG_FLAGGED)
        if state.flagged
        else (ReadQuality.RIGHT, ReadQuality.WRONG)
    )
    return world.draw(state.held, Draw.QUALITY, among=(right, wrong)) == wrong


def _act_while_holding(state: State, action: Action, world: World) -> ActionResult:
    if action is Action.VERIFY:
        return _complete_step(world)
    calls_next_step = (action is Action.CALL and not world.fact(Fact.IS_LAST)) or (
        action is Action.FALLBACK and world.fact(Fact.NEXT_HAS_FALLBACK)
    )
    if not calls_next_step:
        return _idle(state)
    if _held_is_wrong(state, world):
        return _end(state, Outcome.WRONG_DATA)
    return ActionResult(FRESH, step_change=StepChange.CARRY_OVER)


# Writes in doubt


def _landed(state: State, world: World) -> bool:
    return state.in_doubt is not None and bool(world.draw(state.in_doubt, Draw.LANDED))


def _check_write(state: State, world: World) -> ActionResult:
    if state.in_doubt is None or not world.fact(Fact.HAS_CHECK):
        return _idle(state)
    return (
        _complete_step(world)
        if _landed(state, world)
        else ActionResult(state._replace(in_doubt=None))
    )


# Calls


def _send(state: State, slot: Slot, world: World) -> ActionResult:
    if state.in_doubt is not None:
        if _landed(state, world):
            return _end(state, Outcome.DUPLICATE_WRITE)
        state = state._replace(in_doubt=None)
    tool = state.tools[slot]
    if tool == HEALTHY:
        return _attempt(state, slot, world)
    still_failing = _call_failing_tool(tool, slot, world)
    if still_failing is None:
        return _deliver(slot, world)
    return ActionResult(state.with_tool(slot, still_failing), tool.error)


def _attempt(state: State, slot: Slot, world: World) -> ActionResult:
    fault = world.attempt(slot)
    if fault is Event.OK:
        return _deliver(slot, world)
    if fault in OPAQUE_CAUSES and world.draw(slot, Draw.OPAQUE):
        hidden = ToolState(Event.OPAQUE, causes=OPAQUE_CAUSES)
        return ActionResult(state.with_tool(slot, hidden), Event.OPAQUE)
    if fault is Event.TIMEOUT and world.fact(Fact.WRITES_ONCE):
        return ActionResult(state._replace(faulted=True, in_doubt=slot), fault)
    if not FAULT_TABLE[fault].lasts:
        condition = HEALTHY
    elif fault is Event.RATE_LIMIT:
        condition = ToolState(fault, retry_after=1 + world.draw(slot, Draw.RETRY_AFTER))
    else:
        condition = ToolState(fault)
    return ActionResult(state.with_tool(slot, condition), fault)


def _call_failing_tool(tool: ToolState, slot: Slot, world: World) -> ToolState | None:
    """What a failed call teaches about the tool, or None if the call gets through."""
    if tool.error is Event.OUTAGE:
        possible = tuple(range(tool.at_least, FOR_EVER + 1))
        if world.draw(slot, Draw.OUTAGE_WAITS, among=possible) <= tool.waited:
            return None
        return tool._replace(at_least=tool.waited + 1)
    if _is_cause(Event.GLITCH, tool, slot, world):
        return None
    return _rule_out(Event.GLITCH, tool)


def _deliver(slot: Slot, world: World) -> ActionResult:
    if not world.fact(Fact.READS):
        return _complete_step(world)
    quality = world.draw(slot, Draw.QUALITY)
    flagged = quality in (ReadQuality.RIGHT_FLAGGED, ReadQuality.WRONG_FLAGGED)
    return ActionResult(State(held=slot, flagged=flagged), Event.FLAGGED if flagged else Event.OK)


# Remedies, each for one tool


def _wait(tool: ToolState, slot: Slot, world: World) -> ToolState:
    if tool.error is Event.OUTAGE:
        return tool._replace(waited=min(tool.waited + 1, FOR_EVER - 1))
    if tool.error is Event.RATE_LIMIT:
        return tool._replace(retry_after=tool.retry_after - 1) if tool.retry_after > 1 else HEALTHY
    return tool


def _repair(remedy: Action, tool: ToolState, slot: Slot, world: World) -> ToolState:
    for fault in (fault for fault in FAULTS if FAULT_TABLE[fault].remedy is remedy):
        if _is_cause(fault, tool, slot, world):
            is_revoked = fault is Event.AUTH and world.draw(slot, Draw.REVOKED)
            return ToolState(Event.GONE) if is_revoked else HEALTHY
        tool = _rule_out(fault, tool)
    return tool


def _is_cause(fault: Event, tool: ToolState, slot: Slot, world: World) -> bool:
    if fault in tool.causes:
        return world.draw(slot, Draw.FAULT, among=tool.causes) == fault
    return tool.error is fault


def _rule_out(fault: Event, tool: ToolState) -> ToolState:
    if fault not in tool.causes:
        return tool
    return tool._replace(causes=tuple(cause for cause in tool.causes if cause is not fault))
