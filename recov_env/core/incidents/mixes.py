"""Mixes of problems to draw incidents from, and the mix "varied"."""

import bisect
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, get_args

from recov_env.core import defaults
from recov_env.core.incidents.cases import Case, Problem, cases_of, errors_of
from recov_env.core.incidents.incident import Incident
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.stakes import STAKES, TOOL_KINDS
from recov_env.core.incidents.terms import Means, Terms, ToolEffect
from recov_env.core.noise import Noise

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
        """A new one, from a draw for its problem, if there is a choice, and one for its case."""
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
    """The suite `operations`, every tool at the default terms, and some other noise profiles."""
    shares = defaultdict[Problem, float](float)
    for (means, share), stakes in itertools.product(TOOL_KINDS.items(), STAKES):
        problem = Problem.of(stakes.applied_to(means), stakes.terms, _USUAL_NOISE, "")
        shares[problem] += 0.7 * share / len(STAKES)
    for means in (tools := _every_tool()):
        shares[Problem.of(means, Terms(), _USUAL_NOISE, "")] += 0.2 / len(tools)
    for (means, share), entries in itertools.product(TOOL_KINDS.items(), _OTHER_NOISES.values()):
        problem = Problem.of(means, Terms(), _USUAL_NOISE.model_copy(update=entries), "")
        shares[problem] += 0.1 * share / len(_OTHER_NOISES)
    return Mix(shares)


def _every_tool() -> list[Means]:
    """Each effect with each set of helpers. A read has nothing to check."""
    helpers = list(itertools.product((False, True), repeat=4))
    tools = (Means(effect, *has) for effect in get_args(ToolEffect) for has in helpers)
    return [tool for tool in tools if not (tool.effect == "read" and tool.check)]
