"""The hidden cases of an incident. One is drawn at the start, and nothing after it is random."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recov_env.core.actions import Action
from recov_env.core.fault_kinds import FAULT_TABLE, FAULTS, Event
from recov_env.core.incidents.costs import Costs, ToolSpec
from recov_env.core.noise import IncidentRates, Noise, Points, Rates

NEVER = 2**62  # a tick


class Problem(NamedTuple):
    """All that decides the incidents of one tool, and their values."""

    spec: ToolSpec
    costs: Costs
    rates: Rates
    shapes: IncidentRates

    @classmethod
    def of(cls, spec: ToolSpec, costs: Costs, noise: Noise, tool: str) -> "Problem":
        return cls(spec, costs, noise.rates(tool), noise.incident_rates(tool))

    def without_costs(self) -> "Problem":
        """The problem with the usual costs in place of its own. Its cases are the same."""
        return self._replace(costs=_timed(self.costs.deadline, self.costs.tick))

    @property
    def fault_rates(self) -> dict[Event, float]:
        """The rate of each possible fault. A schema drifts only if the tool can inspect it."""
        rates = zip(FAULTS, self.rates.visible, strict=True)
        return {
            fault: rate
            for fault, rate in rates
            if rate and (self.spec.inspect or FAULT_TABLE[fault].remedy is not Action.INSPECT)
        }

    @property
    def settled_after(self) -> float | None:
        """The seconds by which every write that landed has settled, if there is such a time."""
        times = [seconds for seconds, share in self.shapes.settle_seconds if share == 1]
        declared = self.spec.settles_within
        return min(times if declared is None else [*times, declared], default=None)


@functools.lru_cache(maxsize=256)
def _timed(deadline: float, tick: float) -> Costs:
    return Costs(deadline, tick)


class Error(NamedTuple):
    """All that the first failure shows."""

    kind: Event
    retry_after: float | None = None  # seconds


class Case(NamedTuple):
    """The hidden truth of an incident. A CALL fails while `repeats`, `ends` or `needs` says so."""

    error: Error
    fault: Event
    repeats: int = 0  # how many more CALLs fail
    ends: int = 0  # the tick before which they fail
    needs: Action | None = None  # the remedy until which they fail
    shared: bool = False  # whether the fallback, too, fails before `ends`
    landed: bool = False  # whether the first call went through
    settles: int = 0  # the tick at which it then takes effect


@functools.lru_cache(maxsize=512)
def cases_of(problem: Problem) -> Mapping[Case, float]:
    """Each possible case with its chance. Empty if the noise has no fault for this tool."""
    if (costless := problem.without_costs()) != problem:
        return cases_of(costless)
    rates, chances = problem.fault_rates, dict[Case, float]()
    for fault, rate in rates.items():
        opaque = problem.rates.opaque if FAULT_TABLE[fault].can_be_opaque else 0.0
        for (case, chance), (hides, share) in itertools.product(
            _given(fault, problem), _either(opaque)
        ):
            if weight := rate * chance * share:
                shown = case._replace(error=Error(Event.OPAQUE)) if hides else case
                chances[shown] = chances.get(shown, 0.0) + weight
    total = math.fsum(chances.values())
    return {case: weight / total for case, weight in chances.items()}


def errors_of(problem: Problem) -> dict[Error, float]:
    """Each first error that can show, with its chance."""
    errors: dict[Error, float] = {}
    for case, chance in cases_of(problem).items():
        errors[case.error] = errors.get(case.error, 0.0) + chance
    return errors


def draw_case(cases: Mapping[Case, float], draw: float) -> Case:
    """Picks a case by its chance, with a `draw` that is uniform in [0, 1)."""
    cumulative = np.cumsum(list(cases.values()))
    return list(cases)[int(np.searchsorted(cumulative[:-1], draw * cumulative[-1], "right"))]


def chance_landed(fault: Event, problem: Problem) -> float:
    """The chance that a call went through, though it showed this fault."""
    chances = {
        Event.GLITCH: problem.shapes.glitch_landed,
        Event.TIMEOUT: problem.rates.landed,
        Event.OUTAGE: problem.shapes.outage_landed,
    }
    return 0.0 if problem.spec.effect == "read" else chances.get(fault, 0.0)


def _either(chance: float) -> list[tuple[bool, float]]:
    return [(False, 1 - chance), (True, chance)]


def _given(fault: Event, problem: Problem) -> Iterator[tuple[Case, float]]:
    _, _, rates, shapes = problem
    row, case, lands = FAULT_TABLE[fault], Case(Error(fault), fault), chance_landed(fault, problem)
    if not row.lasts:
        for repeats, share in enumerate(shapes.repeats):
            repeating = case._replace(repeats=repeats)
            yield repeating, share * (1 - lands)
            yield from _landed(repeating, share * lands, problem)
    elif row.remedy is Action.WAIT:
        for (ends, hint), share in _lengths(fault, problem):
            for shared, chance in _either(shapes.shared):
                lasting = case._replace(error=Error(fault, hint), ends=ends, shared=shared)
                yield lasting, share * chance * (1 - lands)
        yield from _landed(case, lands, problem)  # a gateway's error, with the tool itself up
    else:
        for_ever = rates.revoked if fault is Event.AUTH else float(row.remedy is None)
        yield case._replace(needs=row.remedy), 1 - for_ever
        yield case._replace(ends=NEVER), for_ever


def _landed(case: Case, chance: float, problem: Problem) -> Iterator[tuple[Case, float]]:
    """One case for each tick at which the call may settle."""
    spec, costs, _, shapes = problem
    settled = _shares_by_tick(shapes.settle_seconds, costs)
    within = spec.settles_within if spec.can_duplicate else 0
    if within is not None:
        settled[costs.ticks_in(within) :] = 1
    shares = np.diff(settled, prepend=0, append=1).clip(0).tolist()
    for settles, share in zip([*range(costs.ticks + 1), NEVER], shares, strict=True):
        yield case._replace(landed=True, settles=settles), chance * share


def _shares_by_tick(curve: Points, costs: Costs) -> NDArray[np.float64]:
    points = np.array(curve if curve[0][0] == 0 else [(0, 0), *curve]).T
    return np.asarray(np.interp(np.arange(costs.ticks + 1) * costs.tick, *points))


def _lengths(fault: Event, problem: Problem) -> Iterator[tuple[tuple[int, float | None], float]]:
    """Each way a fault can last, as ((the tick of its end, the Retry-After shown), chance)."""
    _, costs, _, shapes = problem
    if fault is Event.RATE_LIMIT:
        for seconds, share in shapes.retry_after_seconds:
            ends = costs.ticks_in(seconds) if costs.ticks_in(seconds) <= costs.ticks else NEVER
            for hinted, chance in _either(shapes.hinted):
                yield (ends, seconds if hinted else None), share * chance
        return
    ended = _shares_by_tick(shapes.outage_seconds, costs).tolist()
    for ends, (before, by) in enumerate(itertools.pairwise(ended), 1):
        yield (ends, None), max(0.0, by - before)
    yield (NEVER, None), 1 - ended[-1]
