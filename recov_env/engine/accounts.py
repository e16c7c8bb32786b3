"""The rules that involve units and payoffs, shared by the oracle and the simulator."""

from recov_env.engine.compiled import inlined
from recov_env.engine.records import Tables
from recov_env.model.vocabulary import HARMFUL, UNITS, Outcome

_HARMS = tuple(outcome in HARMFUL for outcome in Outcome)


@inlined
def cost(action: int) -> int:
    return UNITS[action]


@inlined
def spare_units(tables: Tables, tail: int, state: int, units: int) -> int:
    """Units left, less the steps still to call."""
    return int(units - tables.tails[tail]["steps_left"] + tables.called[state])


@inlined
def settle(tables: Tables, tail: int, state: int, units: int, outcome: int) -> int:
    """The outcome that the rules gave, once a short budget counts as cause to give up."""
    if outcome == Outcome.QUIT.value and spare_units(tables, tail, state, units) < 0:
        return Outcome.GAVE_UP.value
    return outcome


@inlined
def payoff(tables: Tables, outcome: int) -> float:
    if outcome == Outcome.SUCCESS.value:
        return 1.0
    return float(-tables.header[0]["harm"]) if _HARMS[outcome] else 0.0
