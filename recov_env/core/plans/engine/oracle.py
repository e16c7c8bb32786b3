"""Exact optimal values, by backward induction over (step, units left, state).

A tail's table of values depends on later steps only through the next tail's entry values, which
are small and kept for good. The tables themselves live in a cache of fixed size, and any one of
them can be solved again on its own.

A table is a triangle. With few units spent, only the shallow states can have been reached, and with
too few left to call each later step, every state is worth the 0 of giving up.
"""

import math

import numpy as np

from recov_env.core.actions import ACTIONS, TIE, UNITS
from recov_env.core.outcomes import HARMFUL, Outcome
from recov_env.core.plans.engine.compiled import called, compiled, inlined, prefetch
from recov_env.core.plans.engine.records import NONE, Floats, Record, Tables
from recov_env.core.plans.rules import StepChange

# Arrays, since Numba turns an index into a tuple into a jump that is hard to predict.
_UNITS = np.array(UNITS)
_SUCCEEDS = np.array([outcome is Outcome.SUCCESS for outcome in Outcome], float)
_HARMS = np.array([outcome in HARMFUL for outcome in Outcome], float)

_FRESH = 0
_ENTRY_VALUE = ACTIONS  # the column of `entry_values` after the action values


@inlined
def cost(action: int) -> int:
    return int(_UNITS[action])


@inlined
def spare_units(tables: Tables, tail: int, state: int, units: int) -> int:
    """Units left, less the steps still to call."""
    return int(units - tables.tails[tail]["steps_left"] + tables.states[state]["called"])


@inlined
def settle(tables: Tables, tail: int, state: int, units: int, outcome: int) -> int:
    """The outcome that the rules gave, once a short budget counts as cause to give up."""
    if outcome == Outcome.QUIT.value and spare_units(tables, tail, state, units) < 0:
        return Outcome.GAVE_UP.value
    return outcome


@inlined
def payoff(tables: Tables, outcome: int) -> float:
    return float(_SUCCEEDS[outcome] - _HARMS[outcome] * tables.header[0]["harm"])


@inlined
def _is_hopeless(tail: Record, units: int) -> bool:
    return bool(units < tail["steps_left"] - 1)


@inlined
def _row(tables: Tables, tail: Record, units: int) -> int:
    """Where in `values` the states with these units begin."""
    short = tail["most_units"] - units
    return int(tail["values_at"] + tables.row_starts[tail["has_fallback"], short])


@inlined
def q_value(tables: Tables, tail: int, state: int, units: int, action: int) -> float:
    """Q*(s, a), by looking one action ahead. The tail must be loaded."""
    left = units - cost(action)
    if left < 0:
        return payoff(tables, Outcome.OUT_OF_BUDGET.value)
    this = tables.tails[tail]
    price = cost(action) * this["unit_price"]
    gamma = tables.header[0]["gamma"]
    pair = state * ACTIONS + action
    is_hopeless = _is_hopeless(this, left)
    row = 0 if is_hopeless else _row(tables, this, left)
    total = 0.0
    for index in range(tables.first_branch[pair], tables.first_branch[pair + 1]):
        branch = tables.branches[index]
        chance = tables.odds[this["shape_row"], branch["odds"]]
        if chance == 0.0:
            continue
        if branch["outcome"] != Outcome.RUNNING.value:
            value = payoff(tables, settle(tables, tail, state, units, branch["outcome"])) - price
        elif branch["step_change"] == StepChange.STAY.value:
            value = (0.0 if is_hopeless else gamma * tables.values[row + branch["state"]]) - price
        else:
            entry_row = tables.tails[this["following"]]["entry_row"]
            if branch["step_change"] == StepChange.ADVANCE.value:
                value = gamma * tables.entry_values[entry_row + left, _ENTRY_VALUE] - price
            else:
                value = tables.entry_values[entry_row + units, action]
        total += chance * value
    return total


@inlined
def _solve(tables: Tables, tail: int) -> None:
    """Fill in one tail's values, given the entry values of the next."""
    this, header = tables.tails[tail], tables.header[0]
    if header["values_used"] + this["values_size"] > len(tables.values):
        for evicted in range(len(tables.tails)):
            tables.tails[evicted]["values_at"] = NONE
        header["values_used"] = 0
    this["values_at"] = header["values_used"]
    header["values_used"] += this["values_size"]

    for units in range(this["most_units"] + 1):
        is_kept, row = not _is_hopeless(this, units), _row(tables, this, units)
        for state in range(_row(tables, this, units - 1) - row if is_kept else 1):
            if tables.states[state]["depth"] > this["most_units"] - units:
                continue
            is_short = spare_units(tables, tail, state, units) < 0
            if is_short and state != _FRESH and this["following"] != NONE:
                tables.values[row + state] = 0.0  # only a last write in doubt has a gamble left
                continue
            best = -math.inf
            for action in range(ACTIONS):
                value = q_value(tables, tail, state, units, action)
                best = max(best, value)
                if state == _FRESH:
                    tables.entry_values[this["entry_row"] + units, action] = value
                    tables.entry_values[this["entry_row"] + units, _ENTRY_VALUE] = best
            if is_kept:
                tables.values[row + state] = best
    this["solved"] = True


@called
def _solve_from_the_end(tables: Tables, tail: int) -> None:
    while tables.tails[tail]["values_at"] == NONE:
        deepest, following = tail, tables.tails[tail]["following"]
        while following != NONE and not tables.tails[following]["solved"]:
            deepest, following = following, tables.tails[following]["following"]
        _solve(tables, deepest)


@inlined
def load(tables: Tables, tail: int) -> None:
    """Bring a tail's values into the cache. This may evict all others."""
    if tables.tails[tail]["values_at"] == NONE:
        _solve_from_the_end(tables, tail)


@inlined
def regret(tables: Tables, lane: Record, action: int) -> float:
    tail, state, units = lane["tail"], lane["state"], lane["units"]
    load(tables, tail)
    this = tables.tails[tail]
    if state == _FRESH:  # most decisions, and their action values are at hand
        row = this["entry_row"] + units
        shortfall = tables.entry_values[row, _ENTRY_VALUE] - tables.entry_values[row, action]
    else:
        best = (
            0.0 if _is_hopeless(this, units) else tables.values[_row(tables, this, units) + state]
        )
        shortfall = best - q_value(tables, tail, state, units, action)
    return float(shortfall) if shortfall > TIE else 0.0


@inlined
def foresee(tables: Tables, lane: Record, action: int) -> None:
    """Start to fetch from memory what `regret` will read. Waiting for it is most of its time."""
    this, units = tables.tails[lane["tail"]], lane["units"]
    if lane["state"] == _FRESH:
        entry = (this["entry_row"] + units) * (_ENTRY_VALUE + 1)
        prefetch(tables.entry_values, entry + action)
        prefetch(tables.entry_values, entry + _ENTRY_VALUE)
    else:
        prefetch(tables.values, _row(tables, this, units) + lane["state"])
        prefetch(tables.values, _row(tables, this, units - 1) + lane["state"])


@compiled
def q_values(tables: Tables, lanes: Record, out: Floats) -> None:
    for index in range(len(lanes)):
        lane = lanes[index]
        load(tables, lane["tail"])
        for action in range(ACTIONS):
            out[index, action] = q_value(tables, lane["tail"], lane["state"], lane["units"], action)
