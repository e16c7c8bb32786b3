"""The observation of ToolIncident: all that the oracle knows, as numbers in [0, 1].

The history counts only through the chances that it leaves, so those stand in for it. Waiting leaves
them as they are, so a page of ticks is worked out at once. The costs are added last, so that
problems that differ only in those share their pages.
"""

import functools
import math
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from recov_env.core.actions import Action
from recov_env.core.fault_kinds import EVENT_NAMES, FAULT_TABLE, OPAQUE_CAUSES
from recov_env.core.incidents.cases import NEVER
from recov_env.core.incidents.costs import HELPER_ROLES, ToolEffect
from recov_env.core.incidents.oracle import PAGE, Belief, CaseList, Floats, ValueTable

Observation = NDArray[np.float32]

_EFFECTS = get_args(ToolEffect)
_COSTS = "time_cost", "call_cost", "fallback_cost", "harm"
_HORIZONS = 1, 4, 16, 64  # ticks ahead
_FIELDS_V0 = (
    *(f"error.{EVENT_NAMES[kind]}" for kind in FAULT_TABLE),
    *("has_retry_after", "time_gone", "at_deadline", "soonest_end", "ticks_to_soonest_end"),
    *("chance.call_ends_it", "chance.fallback_ends_it"),
    *(f"chance.cause.{EVENT_NAMES[kind]}" for kind in OPAQUE_CAUSES),
    *("chance.landed", "chance.shared", "chance.fails_once_more", "chance.fails_twice_more"),
    *("chance.needs_reauth", "chance.needs_inspect", "chance.never_ends"),
    *(f"effect.{effect}" for effect in _EFFECTS),
    *(f"has_{role}" for role in HELPER_ROLES),
    "ticks",
    *_COSTS,
)
_FIELDS_V1 = (
    *_FIELDS_V0,
    *("chance.check_ends_it", "chance.in_flight", "chance.never_settles"),
    *("chance.fails_more_often", "latest_settling"),
    *(f"chance.{event}_within.{ticks}" for event in ("ends", "settles") for ticks in _HORIZONS),
    *("log.call_delivers", "log.check_delivers", "log.landed", "log.not_landed"),
    *("log.ends_later", "log.settles_later", "log.ticks_gone", "log.ticks_left"),
    *("log.wait_cost", "log.harm"),
)
FIELDS = _FIELDS_V0, _FIELDS_V1  # by version
_COLUMNS = {name: column for column, name in enumerate(_FIELDS_V1)}


def observe(belief: Belief, version: int) -> Observation:
    table, subset, tick, _ = belief
    rows = _page(table.listed, subset, tick // PAGE).rows
    obs: Observation = rows[tick % PAGE] + _costs(table)
    return obs if version else obs[: len(_FIELDS_V0)].copy()


def action_mask(belief: Belief) -> tuple[bool, ...]:
    """For each action, False if it is idle."""
    table, subset, tick, _ = belief
    return _page(table.listed, subset, tick // PAGE).masks[tick % PAGE]


def version_behind(shape: tuple[int, ...] | None) -> int | None:
    """The version whose observation has this shape."""
    return next((n for n, fields in enumerate(FIELDS) if shape == (len(fields),)), None)


def could_be_observations(batch: object) -> bool:
    """Whether these rows may be the env's own. Scaling or reordering them breaks their flags."""
    if not isinstance(batch, np.ndarray) or version_behind(batch.shape[1:]) is None:
        return False
    one_hots = (
        batch[:, [column for name, column in _COLUMNS.items() if name.startswith(prefix)]]
        for prefix in ("error.", "effect.")
    )
    in_range = batch.min() >= 0 and batch.max() <= 1
    return in_range and all(np.isin(f, (0, 1)).all() and np.all(f.sum(1) == 1) for f in one_hots)


class _Page(NamedTuple):
    rows: Observation  # for each tick, with 0 in place of the costs
    masks: list[tuple[bool, ...]]


class _Facts(NamedTuple):
    """What a list of cases shows, whichever of them are left."""

    row: Observation  # the error and the tool
    names: list[str]
    holds: Floats  # (names, cases): 1 where the fact of that name is true of the case
    ends: NDArray[np.int64]  # these two are one past the deadline for never
    settles: NDArray[np.int64]


@functools.lru_cache(maxsize=2**13)
def _costs(table: ValueTable) -> Observation:
    costs = table.problem.costs
    entries = {name: _squashed(getattr(costs, name)) for name in _COSTS}
    entries["log.wait_cost"] = _on_log_scale(costs.time_cost / costs.ticks, 1e-4, 0.1)
    entries["log.harm"] = _on_log_scale(costs.harm, 0.3, 100)
    return _row(entries)


@functools.lru_cache(maxsize=2**12)
def _facts(listed: CaseList) -> _Facts:
    (spec, costs, _, _), cases = listed.problem, listed.cases
    shown = {
        f"error.{EVENT_NAMES[cases[0].error.kind]}": 1,
        "has_retry_after": cases[0].error.retry_after is not None,
        f"effect.{spec.effect}": 1,
        **{f"has_{role}": getattr(spec, role) for role in HELPER_ROLES},
        "ticks": _squashed(costs.ticks / 60),
    }
    fault, repeats, ends, settles, shared, landed = np.array(
        [(c.fault, c.repeats, c.ends, c.settles, c.shared, c.landed) for c in cases]
    ).T
    hidden = {
        **{f"cause.{EVENT_NAMES[kind]}": fault == kind for kind in OPAQUE_CAUSES},
        "landed": landed,
        "shared": shared,
        "fails_once_more": repeats == 1,
        "fails_twice_more": repeats == 2,
        "fails_more_often": repeats > 2,
        "needs_reauth": [case.needs is Action.REAUTH for case in cases],
        "needs_inspect": [case.needs is Action.INSPECT for case in cases],
        "never_ends": ends == NEVER,
        "never_settles": settles == NEVER,
    }
    names, holds = [f"chance.{name}" for name in hidden], np.array(list(hidden.values()), float)
    return _Facts(_row(shown), names, holds, *np.minimum([ends, settles], costs.ticks + 1))


@functools.lru_cache(maxsize=2**15)
def _page(listed: CaseList, subset: int, page: int) -> _Page:
    facts, (spec, costs, _, _) = _facts(listed), listed.problem
    weights, last = listed.weights(subset), costs.ticks
    chances, possible = weights / weights.sum(), weights > 0
    ticks = np.arange(page * PAGE, min(page * PAGE + PAGE, last + 1))

    def by_tick(when: NDArray[np.int64]) -> Floats:
        """The chance that it has come by each tick."""
        return np.bincount(when, chances, last + 2).cumsum()

    call, fallback, check = (
        by_tick(listed.effects(action).since)[ticks]
        for action in (Action.CALL, Action.FALLBACK, Action.VERIFY)
    )
    hidden = dict(zip(facts.names, (facts.holds @ chances).tolist(), strict=True))
    ended, settled, landed = by_tick(facts.ends), by_tick(facts.settles), hidden["chance.landed"]
    soonest, latest = facts.ends[possible].min(), facts.settles[possible].max()
    entries = hidden | {
        "time_gone": ticks / last,
        "at_deadline": ticks == last,
        "soonest_end": soonest / (last + 1),
        "ticks_to_soonest_end": _squashed(np.maximum(0, soonest - ticks)),
        "chance.call_ends_it": call,
        "chance.fallback_ends_it": fallback,
        "chance.check_ends_it": check,
        "chance.in_flight": settled[-1] - settled[ticks],
        "latest_settling": (latest > ticks) * latest / (last + 1),
    }
    ahead = np.minimum(ticks + np.array(_HORIZONS)[:, None], last)
    for event, curve in (("ends", ended), ("settles", settled)):
        names = (f"chance.{event}_within.{horizon}" for horizon in _HORIZONS)
        entries.update(zip(names, curve[ahead] - curve[ticks], strict=True))
    # A chance of 1 in 100 matters where the harm is 30, so these are shown on a log scale too.
    small = {
        "log.call_delivers": call - landed * (spec.effect == "write"),
        "log.check_delivers": check,
        "log.landed": np.full(len(ticks), landed),
        "log.not_landed": np.full(len(ticks), 1 - landed),
        "log.ends_later": ended[last] - ended[ticks],
        "log.settles_later": settled[last] - settled[ticks],
    }
    entries.update(zip(small, _on_log_scale(np.array([*small.values()]), 1e-3, 1), strict=True))
    entries["log.ticks_gone"] = _on_log_scale(ticks + 1, 1, 601)
    entries["log.ticks_left"] = _on_log_scale(last - ticks + 1, 1, 601)
    rows = np.tile(facts.row, (len(ticks), 1))
    for name, values in entries.items():
        rows[:, _COLUMNS[name]] = values
    cures = [hidden[f"chance.needs_{role}"] > 0 for role in ("reauth", "inspect")]
    masks = _masks(spec.fallback, spec.reauth and cures[0], spec.inspect and cures[1])
    return _Page(rows.clip(0, 1, out=rows), [masks[finds] for finds in (check > 0).tolist()])


@functools.cache
def _masks(fallback: bool, reauth: bool, inspect: bool) -> list[tuple[bool, ...]]:
    """Two action masks: for when a check can find nothing, and for when it can."""
    return [(True, fallback, True, reauth, inspect, finds, True, True) for finds in (False, True)]


def _row(entries: dict[str, Any]) -> Observation:
    row = np.zeros(len(_COLUMNS), np.float32)
    row[[_COLUMNS[name] for name in entries]] = list(entries.values())
    return row


def _squashed(value: Any) -> Any:
    return value / (1 + value)


def _on_log_scale(value: Any, least: float, most: float) -> Any:
    """The value on a log scale, which is 0 up to `least` and 1 from `most` on."""
    return np.log(np.minimum(np.maximum(value, least), most) / least) / math.log(most / least)
