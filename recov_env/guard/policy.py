"""The oracle's next action for real errors, which need not keep to its model.

Whether a write has landed is settled apart, by its check. So every tool is planned as a read.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from recov_env.core.actions import Action
from recov_env.core.classifier import Diagnosis
from recov_env.core.fault_kinds import EVENT_NAMES, FAULT_TABLE, FAULTS, OPAQUE_CAUSES, Event
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Error, Problem, chance_landed
from recov_env.core.incidents.costs import ToolSpec
from recov_env.core.incidents.oracle import Belief
from recov_env.core.noise import IncidentRates, Points

_PASSING = Event.GLITCH, Event.TIMEOUT, Event.OPAQUE
_MOST_PASSING = 5  # with more in one incident, the service is taken to be down
_DISTRUST = 0.25  # the chance that outages last as by default, and not as the profile says
_LEAST_DOUBT = 0.1  # that a write has landed, and that it has not, whatever the profile says
_RUINOUS = 1e6  # a harm at which the oracle takes no gamble
_LONG_POINTS, _LONGER = 6, 4  # half of the outages that are left end by that many times as long
_SENDS = Action.CALL, Action.FALLBACK
_BY_PREFERENCE = Action.GIVE_UP, *_SENDS, Action.REAUTH, Action.INSPECT, Action.WAIT  # among ties


class RecoveryPolicy:
    """Chooses each action of one incident, with a new belief for each new kind of error.

    Times are in ticks since the incident began.
    """

    def __init__(self, problem: Problem, spec: ToolSpec) -> None:
        shapes = problem.shapes._replace(outage_seconds=_hedged(problem.shapes.outage_seconds))
        as_read = spec._replace(effect="read", check=False, settles_within=None)
        self._problem = problem._replace(spec=as_read, shapes=shapes)
        self._read_as: dict[Event, Event] = {}  # errors that have outlasted their kind
        self._passing = 0
        self._error: Error | None = None
        self._since = 0
        self._done: list[Action] = []
        self._belief: Belief

    def call_failed(self, fault: Diagnosis, now: int, ticks_left: int) -> None:
        self._passing += fault.event in _PASSING
        if self._passing > _MOST_PASSING:
            self._read_as |= dict.fromkeys(_PASSING, Event.OUTAGE)
        error = self._as_error(fault, ticks_left)
        if self._error and error.kind is self._error.kind and error.retry_after is None:
            if self._belief.after(Action.CALL).subset:
                self.did(Action.CALL)
                return
            # The model has no case in which this call fails.
            is_past_repair = FAULT_TABLE[error.kind].remedy in (Action.REAUTH, Action.INSPECT)
            self._read_as[fault.event] = Event.GONE if is_past_repair else Event.OUTAGE
            if error.kind is Event.OUTAGE:
                self._problem = self._problem._replace(shapes=_usual_shapes())
            error = Error(self._read_as[fault.event])
        self._error, self._since, self._done = error, now, []
        self._belief = first_belief(self._problem, error)

    def _as_error(self, fault: Diagnosis, ticks_left: int) -> Error:
        costs = self._problem.costs
        if fault.retry_after is not None:  # whatever the kind, the server has said when
            ticks = max(1, costs.ticks_in(min(fault.retry_after, 2 * costs.deadline)))
            ticks = ticks if ticks <= ticks_left else costs.ticks + 1
            return Error(Event.RATE_LIMIT, ticks * costs.tick)
        if fault.event is Event.SCHEMA_DRIFT and not self._problem.spec.inspect:
            return Error(Event.GONE)
        return Error(self._read_as.get(fault.event, fault.event))

    def did(self, action: Action) -> None:
        """Records an action that did not end the incident."""
        self._done.append(action)
        self._belief = self._belief.after(action)

    def _drop_fallback(self) -> None:
        if self._problem.spec.fallback and self._error:
            spec = self._problem.spec._replace(fallback=False)
            self._problem = self._problem._replace(spec=spec)
            first = first_belief(self._problem, self._error)
            self._belief = functools.reduce(Belief.after, self._done, first)

    def next_action(self, now: int, ticks_left: int, has_fallback: bool) -> tuple[int, Action]:
        """The ticks to wait, and what to do then."""
        if not has_fallback:
            self._drop_fallback()
        while self._belief.tick < now - self._since and not self._belief.late:
            self.did(Action.WAIT)
        belief = self._belief
        for waits in range(ticks_left + 1):
            action = next(action for action in _BY_PREFERENCE if not belief.regret(action))
            if action is Action.WAIT and waits == ticks_left:  # the belief began after the incident
                action = _last_resort(belief)
            if action is not Action.WAIT:
                return (0 if action is Action.GIVE_UP else waits), action
            belief = belief.after(action)
        return 0, Action.GIVE_UP


def _last_resort(belief: Belief) -> Action:
    costs = belief.table.problem.costs
    gains = {action: belief.chance_to_end(action) - rules.cost(action, costs) for action in _SENDS}
    return max({Action.GIVE_UP: 0.0} | gains, key=lambda action: gains.get(action, 0.0))


@functools.lru_cache(maxsize=1024)
def first_belief(problem: Problem, error: Error) -> Belief:
    """The belief at an error, in a problem changed so that it shows even one the noise lacks."""
    if error.kind is Event.OPAQUE:
        known = problem.fault_rates
        rates = {cause: known[cause] for cause in OPAQUE_CAUSES if cause in known}
        rates = rates or {Event.GLITCH: 1.0}
    else:
        rates = {error.kind: 1.0}
    entries: dict[str, Any] = {EVENT_NAMES[fault]: rates.get(fault, 0.0) for fault in FAULTS}
    entries["opaque"] = float(error.kind is Event.OPAQUE)
    shapes = problem.shapes._replace(hinted=0.0)
    if error.retry_after is not None:
        shapes = shapes._replace(hinted=1.0, retry_after_seconds=((error.retry_after, 1.0),))
    narrowed = problem._replace(rates=problem.rates._replace(**entries), shapes=shapes)
    return Belief.on(narrowed, error)


@functools.lru_cache(maxsize=1024)
def check_ticks(problem: Problem, kind: Event, settles_within: float) -> list[int]:
    """When the oracle would check a write after this error, if it could take no gamble."""
    spec = ToolSpec("write", check=True, settles_within=settles_within)
    landed = chance_landed(kind, problem._replace(spec=spec)) or problem.rates.landed
    rates = problem.rates._replace(landed=min(max(landed, _LEAST_DOUBT), 1 - _LEAST_DOUBT))
    wary = Problem(spec, replace(problem.costs, harm=_RUINOUS), rates, problem.shapes)
    belief, ticks = first_belief(wary, Error(Event.TIMEOUT)), []
    while belief.subset and (action := belief.best_action()) in (Action.WAIT, Action.VERIFY):
        ticks += [belief.tick] * (action is Action.VERIFY)
        belief = belief.after(action)
    return ticks


def _usual_shapes() -> IncidentRates:
    return IncidentRates(outage_seconds=_hedged(IncidentRates().outage_seconds))


@functools.lru_cache(maxsize=64)
def _hedged(outages: Points) -> Points:
    """An outage curve mixed with the default and extended, since a fitted one may go flat early."""
    curves = [np.array([(0, 0), *each]).T for each in (outages, IncidentRates().outage_seconds)]
    seconds = np.array(sorted({*curves[0][0, 1:], *curves[1][0, 1:]}))
    given, usual = (np.interp(seconds, *curve) for curve in curves)
    points = list(
        zip(seconds.tolist(), (given + _DISTRUST * (usual - given)).tolist(), strict=True)
    )
    for _ in range(_LONG_POINTS):  # and a long deadline is not to be wasted where the curve stops
        last, ended = points[-1]
        points.append((_LONGER * last, (1 + ended) / 2))
    return tuple(points)
