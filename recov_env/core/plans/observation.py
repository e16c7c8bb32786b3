"""The default observation, "summary": its layout and its encoding. `situation` reads it back.

Every entry is in [0, 1]. An observation is three blocks end to end, so that the engine can
assemble it by copying rows: the state, the steps from the pending one on, and the units left. The
layout is part of `-v0`.
"""

import functools
from collections.abc import Sequence
from typing import TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from recov_env.core.actions import Slot
from recov_env.core.fault_kinds import EVENT_NAMES, FAULT_TABLE, OPAQUE_CAUSES
from recov_env.core.noise import Rates
from recov_env.core.plans.tails import NONE, Rows, Tails
from recov_env.core.plans.task import Effect
from recov_env.core.plans.world import FOR_EVER, Shape, State, ToolState

Observation = NDArray[np.float32]
_Number = TypeVar("_Number", float, NDArray[np.float64])

EFFECTS: tuple[Effect, ...] = get_args(Effect)
ERRORS = tuple(event for event, row in FAULT_TABLE.items() if row.lasts)
SLOTS = ("primary", "fallback")
_SCALAR_RATES = Rates._fields[:-2]
RATES = (
    *_SCALAR_RATES,
    *(f"outage_waits.{waits}" for waits in (0, 1, 2, 3, "for_ever")),
    *(f"retry_after.{waits}" for waits in (1, 2, 3)),
)
CONDITION = (
    *(EVENT_NAMES[error] for error in ERRORS),
    *("waited", "at_least", "retry_after", "may_deliver"),
    *(f"may_be_{EVENT_NAMES[cause]}" for cause in OPAQUE_CAUSES),
)
KIND = (*EFFECTS, "has_fallback", "has_check")
TERMS = ("steps_left", "budget", "effort", "harm", "gamma")
PREVIEWED = ("step", "next1", "next2")
MOST_SPARE = 12


def each(prefixes: Sequence[str], names: Sequence[str]) -> list[str]:
    return [f"{prefix}.{name}" for prefix in prefixes for name in names]


BOTH_RATES = each([f"{slot}.rate" for slot in SLOTS], RATES)
STATE_BLOCK = (
    *each(SLOTS, CONDITION),
    *each(("in_doubt", "held"), SLOTS),
    *("faulted", "flagged", "done"),
)
STEPS_BLOCK = (
    *each(PREVIEWED, (*KIND, "fault_rate")),
    *each(("later",), ("no_fallback", "unchecked_writes", "fault_rate")),
    *BOTH_RATES,
    *TERMS,
)
UNITS_BLOCK = ("spare>=0", "spare>=1", "spare>=2", "spare>=3", "spare", "units_left")

FIELDS = (*STATE_BLOCK, *STEPS_BLOCK, *UNITS_BLOCK)
SIZE = len(FIELDS)
STATE_SIZE, STEPS_SIZE = len(STATE_BLOCK), len(STEPS_BLOCK)


# Unbounded numbers are stored as scale / (scale + x). That keeps small ones far apart for a
# network, and float32 is fine enough near 0 to give back every count exactly.
def _squash(value: _Number, scale: float) -> _Number:
    return scale / (scale + value)


def unsquash(entry: float, scale: float) -> float:
    return scale / entry - scale


STEPS_SCALE, UNITS_SCALE = 4, 8


def encode_state(state: State) -> list[float]:
    return [
        *_encode_tool(state.tools[0]),
        *_encode_tool(state.tools[1]),
        *(state.in_doubt is slot for slot in Slot),
        *(state.held is slot for slot in Slot),
        *(state.faulted, state.flagged, state.done),
    ]


@functools.cache
def _encode_tool(tool: ToolState) -> tuple[float, ...]:
    return (
        *(tool.error is error for error in ERRORS),
        *(waits / FOR_EVER for waits in (tool.waited, tool.at_least, tool.retry_after)),
        tool.may_deliver,
        *(cause in tool.causes for cause in OPAQUE_CAUSES),
    )


def encode_steps(tails: Tails, effort: float, harm: float, gamma: float) -> Observation:
    """The block for each tail: its pending step, and an outline of the steps after it."""
    kinds = [[*encode_kind(shape), min(1.0, shape.primary.fault_rate)] for shape in tails.shapes]
    blocks: list[NDArray[np.floating]] = [
        side_by_side(np.array(kinds, np.float32), tails.ahead(len(PREVIEWED))),
        1 - _squash(_later_totals(tails), 2),
        encode_rates(tails)[tails.shape_rows].reshape(-1, len(BOTH_RATES)),
        encode_costs(tails, effort, harm, gamma),
    ]
    return np.ascontiguousarray(np.hstack(blocks), np.float32)


def _later_totals(tails: Tails) -> NDArray[np.float64]:
    own = [
        (not each.fallback, each.effect == "write" and not each.has_check, each.primary.fault_rate)
        for each in tails.shapes
    ]
    totals = {NONE: (0.0, 0.0, 0.0)}
    following = tails.following.tolist()
    for tail, row in enumerate(tails.shape_rows.tolist()):
        step, rest = own[row], totals[following[tail]]
        totals[tail] = step[0] + rest[0], step[1] + rest[1], step[2] + rest[2]
    return np.array([totals[tail] for tail in following])


def side_by_side(table: Observation, rows: Rows) -> Observation:
    """For each line of `rows`, those rows of the table end to end, with zeros for NONE."""
    padded: Observation = np.vstack([table, np.zeros_like(table[0])])
    return padded[rows].reshape(len(rows), -1)


def encode_kind(shape: Shape) -> list[float]:
    effects = (shape.effect == effect for effect in EFFECTS)
    return [*effects, shape.fallback is not None, shape.has_check]


def encode_rates(tails: Tails) -> Observation:
    """(shape, slot, RATES), with zeros where there is no fallback."""
    rows = [[*each[:-2], *each.outage_waits, *each.retry_after] for each in tails.profiles]
    both = side_by_side(np.array(rows, np.float32), tails.profile_rows)
    return both.reshape(-1, len(SLOTS), len(RATES))


def encode_costs(tails: Tails, effort: float, harm: float, gamma: float) -> Observation:
    costs = np.empty((len(tails.budgets), len(TERMS)), np.float32)
    costs[:, 0] = _squash(tails.steps_left.astype(float), STEPS_SCALE)
    costs[:, 1] = _squash(tails.budgets.astype(float), UNITS_SCALE)
    costs[:, 2:] = _squash(effort, 1), _squash(harm, 1), gamma
    return costs


def encode_spare(spare: int) -> list[float]:
    """UNITS_BLOCK but for its last entry, which the simulator squashes itself."""
    return [*(spare >= least for least in range(4)), max(spare, 0) / MOST_SPARE]
