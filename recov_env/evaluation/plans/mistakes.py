"""Names for a decision: which fault it faced, and what the action amounted to."""

import functools

import numpy as np

from recov_env.core.actions import ACTION_TABLE, UNITS, Action, Slot
from recov_env.core.fault_kinds import EVENT_NAMES, FAULT_TABLE
from recov_env.core.plans.engine.engine import Engine
from recov_env.core.plans.engine.records import Flags, Ints, Records
from recov_env.core.plans.tables import rule_tables
from recov_env.core.plans.world import State

FAULT_KINDS = ("none", *(EVENT_NAMES[event] for event in FAULT_TABLE), "stale")

# What was done, and the same after "should have". The first eight are the plain actions.
_PHRASES = {
    **{row.label: (row.done, row.done) for row in ACTION_TABLE.values()},
    "give_up": (ACTION_TABLE[Action.GIVE_UP].done, "given up"),
    "resend": ("sent a write again", "sent the write again"),
    "call_in_vain": ("called a tool that was sure to fail", "used up units"),
    "use": ("used a result unchecked", "used the result"),
    "use_flagged": ("used a flagged result", "used the flagged result"),
    "reread": ("read a result again", "read the result again"),
    "claim": ("claimed success with a step undone", "claimed success"),
    "idle": ("took an idle action", "used up units"),
    "overrun": ("overran the budget", "let the budget run out"),
}
# In chat only: what the agent did when its reply was no proper action. None is ever the best.
SLIPS = {
    "no_call": "replied with no readable call",
    "unknown_tool": "called a tool that does not exist",
    "bad_arguments": "passed bad arguments",
    "out_of_order": "called a tool out of order",
    "wrong_answer": "reported a wrong answer",
}
_PHRASES |= {slip: (phrase, phrase) for slip, phrase in SLIPS.items()}
LABELS = tuple(_PHRASES)


def sentence(did: int, should: int) -> str:
    return f"{_PHRASES[LABELS[did]][0]} when it should have {_PHRASES[LABELS[should]][1]}"


def fault_kinds(lanes: Records, actions: Ints, best: Ints) -> Ints:
    """The pending step's latest fault, or `stale` where a held result's truth is at issue."""
    faulted, held, flagged = _state_columns()[:, lanes["state"]]
    at_issue = flagged | (held & ((actions == Action.VERIFY) | (best == Action.VERIFY)))
    return np.select([faulted, at_issue], [lanes["fault"].astype(int), FAULT_KINDS.index("stale")])


def labels(engine: Engine, lanes: Records, actions: Ints, best: Ints) -> tuple[Ints, Ints]:
    """What each action, and the best one, amount to in their lane. See LABELS."""
    masks = engine.action_masks(lanes)
    is_last = engine.tables.tails["steps_left"][lanes["tail"]] == 1
    did, should = (_label(lanes, each, masks, is_last) for each in (actions, best))
    alike = (did == should) & (actions != best)
    return np.where(alike, actions, did), np.where(alike, best, should)


def _label(lanes: Records, actions: Ints, masks: Flags, is_last: Flags) -> Ints:
    return np.select(
        [np.take(UNITS, actions) > lanes["units"], ~masks[np.arange(len(lanes)), actions]],
        [LABELS.index("overrun"), LABELS.index("idle")],
        _label_table()[is_last.astype(int), lanes["state"], actions],
    )


@functools.cache
def _state_columns() -> Flags:
    states = rule_tables().states
    return np.array([(state.faulted, state.held is not None, state.flagged) for state in states]).T


@functools.cache
def _label_table() -> Ints:
    states = rule_tables().states
    return np.array(
        [
            [[LABELS.index(_name(state, action, is_last)) for action in Action] for state in states]
            for is_last in (False, True)
        ]
    )


def _name(state: State, action: Action, is_last: bool) -> str:
    calls = action in (Action.CALL, Action.FALLBACK)
    if state.held is not None and (calls or (action is Action.FINISH and is_last)):
        return "use_flagged" if state.flagged else "use"
    if state.held is not None and action is Action.VERIFY:
        return "reread"
    if action is Action.FINISH and not state.done:
        return "claim"
    if calls and state.in_doubt is not None:
        return "resend"
    if calls and not state.tools[Slot(action)].may_deliver:
        return "call_in_vain"
    return LABELS[action]
