"""What can be at stake in a task, the kinds of tool, and mixes of them to draw incidents from.

The lists of stakes and of kinds are short, so that tasks share the oracle's solves.
"""

import bisect
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, get_args

from recov_env.core import defaults
from recov_env.core.incidents.cases import Case, Problem, cases_of, errors_of
from recov_env.core.incidents.costs import Costs, ToolEffect, ToolSpec
from recov_env.core.incidents.incident import Incident
from recov_env.core.incidents.oracle import Belief
from recov_env.core.noise import Noise

HARMS = (1, 5, 30)
DEADLINES = (10, 30, 150)  # seconds, in ticks of 1 s, so that every wait counts as it is
TIME_COSTS = (0.1, 3.0)  # for the whole deadline: a job in the background, or a person who waits
WRITE_DELAYS = (0, 10, 120)  # seconds
TASK_COSTS = "deadline", "tick", "time_cost", "harm"  # those that stakes set; a run sets the rest

_USUAL_NOISE = Noise.at_level(defaults.NOISE)
# fmt: off
_OTHER_NOISES: dict[str, dict[str, Any]] = {
    "short faults": {
        "outage_seconds": ((1, 0.5), (5, 0.9), (15, 0.98)),
        "retry_after_seconds": ((1, 0.6), (2, 0.3), (5, 0.1))},
    "long faults": {
        "outage_seconds": ((5, 0.05), (60, 0.4)), "repeats": (0.4, 0.3, 0.2, 0.1),
        "shared": 0.6, "revoked": 0.5},
    "writes seldom land": {"landed": 0.1, "glitch_landed": 0.02, "outage_landed": 0.0},
    "writes mostly land, and late": {
        "landed": 0.9, "glitch_landed": 0.6, "outage_landed": 0.3,
        "settle_seconds": ((0, 0.1), (20, 0.5), (90, 1.0))},
}


class Stakes(NamedTuple):
    """A task's costs, and how late its writes can take effect."""

    costs: Costs
    settles_within: float  # seconds; 0 where no write is ever late

    def applied_to(self, spec: ToolSpec) -> ToolSpec:
        """A kind of tool, as it is in a task with these stakes."""
        return spec._replace(settles_within=self.settles_within) if spec.can_duplicate else spec


def refuse_costs(given: Collection[str]) -> None:
    """Raises if the user has given a cost that each task's own stakes set."""
    if names := [name for name in TASK_COSTS if name in given]:
        raise ValueError(
            f"each task of this suite states its own {', '.join(names)}, so give none. "
            "Of the costs, only call_cost and fallback_cost can be set"
        )


# Each is as likely as any other.
STAKES = tuple(
    Stakes(Costs(deadline, time_cost=time_cost, harm=harm), delay)
    for harm, deadline, time_cost, delay in itertools.product(
        HARMS, DEADLINES, TIME_COSTS, WRITE_DELAYS
    )
)

# With about the share of the calls in `operations` that each kind gets.
_TOOL_KINDS = {
    ToolSpec("read", reauth=True, inspect=True): 0.10,
    ToolSpec("read", fallback=True, reauth=True, inspect=True): 0.10,
    ToolSpec("idempotent", reauth=True, inspect=True): 0.10,
    ToolSpec("keyed", reauth=True, inspect=True): 0.15,
    ToolSpec("write", check=True, reauth=True, inspect=True): 0.40,
    ToolSpec("write", fallback=True, reauth=True, inspect=True): 0.15,
}


# fmt: on


class Lottery:
    """Picks a place in a list of weights, with a draw that is uniform in [0, 1)."""

    def __init__(self, weights: Iterable[float]) -> None:
        *self._bounds, self._total = itertools.accumulate(weights)

    def place(self, draw: float) -> int:
        return bisect.bisect(self._bounds, draw * self._total)


class Mix:
    """Problems, each with its share of the incidents."""

    def __init__(self, shares: Mapping[Problem, float]) -> None:
        self.shares = dict(shares)
        self._problems, self._lottery = list(shares), Lottery(shares.values())
        self._starts = functools.cache(self._starts_of)

    def __reduce__(self) -> tuple[Any, ...]:
        return Mix, (self.shares,)

    def incident(self, draw: Callable[[], float]) -> Incident:
        """A new incident, from a draw for its problem, if there are several, and for its case."""
        place = self._lottery.place(draw()) if len(self._problems) > 1 else 0
        lottery, cases, beliefs = self._starts(place)
        case = cases[lottery.place(draw())]
        return Incident(self._problems[place], case, beliefs[case.error])

    def _starts_of(self, place: int) -> tuple[Lottery, list[Case], dict[Any, Belief]]:
        problem = self._problems[place]
        beliefs = {error: Belief.on(problem, error) for error in errors_of(problem)}
        return Lottery(cases_of(problem).values()), list(cases_of(problem)), beliefs


@functools.lru_cache(maxsize=64)
def only(problem: Problem) -> Mix:
    return Mix({problem: 1.0})


@functools.cache
def varied() -> Mix:
    """A mix of the suite `operations`, every tool at the default costs, and some other noises."""
    shares = defaultdict[Problem, float](float)
    for (spec, share), stakes in itertools.product(_TOOL_KINDS.items(), STAKES):
        problem = Problem.of(stakes.applied_to(spec), stakes.costs, _USUAL_NOISE, "")
        shares[problem] += 0.7 * share / len(STAKES)
    for spec in (tools := _every_tool()):
        shares[Problem.of(spec, Costs(), _USUAL_NOISE, "")] += 0.2 / len(tools)
    for (spec, share), entries in itertools.product(_TOOL_KINDS.items(), _OTHER_NOISES.values()):
        problem = Problem.of(spec, Costs(), _USUAL_NOISE.model_copy(update=entries), "")
        shares[problem] += 0.1 * share / len(_OTHER_NOISES)
    return Mix(shares)


def _every_tool() -> list[ToolSpec]:
    """Each effect with each set of helpers. A read has nothing to check."""
    helpers = list(itertools.product((False, True), repeat=4))
    tools = (ToolSpec(effect, *has) for effect in get_args(ToolEffect) for has in helpers)
    return [tool for tool in tools if not (tool.effect == "read" and tool.check)]
