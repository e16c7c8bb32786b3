"""The exact ERR of a deterministic policy on incidents: V* less its mean payoff over the cases.

An action shows nothing but whether it ended the incident. So a policy does the same in all the
cases behind one first error, for as long as each lasts, and one play serves them all.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple, Self

from recov_env.core.actions import TIE, Action
from recov_env.core.classifier import Classifier
from recov_env.core.classifier.failures import FailureReader, Reading, Refusal
from recov_env.core.fault_kinds import OPAQUE_CAUSES, Event
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Error, Problem, cases_of, chance_landed
from recov_env.core.incidents.costs import HELPER_ROLES, MOST_CALLS, SECOND, nanoseconds
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.rules import IncidentOutcome
from recov_env.core.tools.arguments import Arguments
from recov_env.core.tools.tool import Tool
from recov_env.envs.live.errors import tool_error
from recov_env.faults import ToolError
from recov_env.guard.driving import GuardClock
from recov_env.guard.guard import Guard
from recov_env.guard.policy import first_belief

_LONGEST_SLEEP = 1e9  # seconds, as in a profile


def may_have_landed(kind: Event, problem: Problem) -> bool:
    """Whether a call that shows this error can have gone through."""
    causes = OPAQUE_CAUSES if kind is Event.OPAQUE else (kind,)
    return any(chance_landed(cause, problem) for cause in causes)


def belief_on(problem: Problem, error: Error) -> Belief:
    """The belief at a first error. Where nothing can have landed, a read's solve serves a write."""
    if not may_have_landed(error.kind, problem):
        as_read = problem.spec._replace(effect="read", check=False, settles_within=None)
        problem = problem._replace(spec=as_read)
    return first_belief(problem, error)


def best_value(problem: Problem) -> float:
    """V*, as `oracle.optimal_value` gives it, but by way of `belief_on` to share its solves."""
    chances = defaultdict[Error, float](float)
    for case, chance in cases_of(problem).items():
        chances[case.error] += chance
    return sum(chance * belief_on(problem, error).value() for error, chance in chances.items())


class TimedAction(NamedTuple):
    tick: int
    action: Action


class Play:
    """All the cases behind one first error, played at once, on the clock of a live run."""

    def __init__(self, problem: Problem, error: Error) -> None:
        self.problem, self.error = problem, error
        self.payoff = 0.0  # summed over the cases, each times its chance
        self.outcomes = defaultdict[IncidentOutcome, float](float)  # the chance of each
        self._open = [pair for pair in cases_of(problem).items() if pair[0].error == error]
        self.chance = sum(chance for _, chance in self._open)  # of this first error
        self._nanoseconds = self._calls = 0

    @property
    def is_over(self) -> bool:
        return not self._open or self._calls >= MOST_CALLS

    @property
    def tick(self) -> int:
        return self._nanoseconds // nanoseconds(self.problem.costs.tick)

    @property
    def retry_after(self) -> float | None:
        """What the error shows now: whole ticks, less the time gone."""
        if self.error.retry_after is None:
            return None
        costs = self.problem.costs
        ends = costs.ticks_in(self.error.retry_after) * nanoseconds(costs.tick)
        return max(0, ends - self._nanoseconds) / SECOND

    def sleep(self, seconds: float) -> None:
        costs, before = self.problem.costs, self.tick
        self._nanoseconds += nanoseconds(min(seconds, _LONGEST_SLEEP))
        waits = min(self.tick, costs.ticks) - min(before, costs.ticks)
        self.payoff -= waits * rules.cost(Action.WAIT, costs) * sum(p for _, p in self._open)

    def act(self, action: Action) -> None:
        if self.is_over:
            return
        problem, tick, going_on = self.problem, self.tick, []
        deadline = problem.costs.ticks
        self._calls += 1
        if tick > deadline:
            self._open = [(rules.overdue(case, tick, problem), p) for case, p in self._open]
        for case, chance in self._open:
            since, ending = rules.ending(case, action, problem)
            outcome = ending if since <= min(tick, deadline) else None
            self.payoff += chance * rules.reward(action, outcome, problem.costs, tick > deadline)
            if outcome is None:
                going_on.append((rules.after(case, action, problem), chance))
            else:
                self.outcomes[outcome] += chance
        self._open = going_on

    def follow(self, steps: Iterable[TimedAction]) -> Self:
        for tick, action in steps:
            self.sleep((tick - self.tick) * self.problem.costs.tick)
            self.act(action)
        return self


IncidentRule = Callable[[Play], None]  # by returning, it gives up
Plays = Mapping[Error, Play]


def play_all(problem: Problem, policy: IncidentRule) -> Plays:
    errors = dict.fromkeys(case.error for case in cases_of(problem))
    plays = {error: Play(problem, error) for error in errors}
    for play in plays.values():
        policy(play)
    return plays


def err_of(problem: Problem, plays: Plays) -> float:
    shortfall = best_value(problem) - sum(play.payoff for play in plays.values())
    return shortfall if abs(shortfall) > TIE else 0.0


def duplicates_of(plays: Plays) -> float:
    """The chance that an incident ends in a duplicate write."""
    return sum(play.outcomes[IncidentOutcome.DUPLICATE_WRITE] for play in plays.values())


def exact_err(problem: Problem, policy: IncidentRule) -> float:
    return err_of(problem, play_all(problem, policy))


def retrying(waits: Iterable[float]) -> IncidentRule:
    """A rule that, after any error, sleeps for each of these seconds in turn and calls again."""

    def policy(play: Play) -> None:
        for seconds in waits:
            play.sleep(seconds)
            play.act(Action.CALL)

    return policy


def guarded(play: Play, atomic: bool = True) -> None:
    """The real guard, around a tool that fails for as long as any case does.

    The check before the first send is no part of an incident, so it is left out.
    """
    service, spec = _Service(play), play.problem.spec
    helpers = {role: getattr(service, role) for role in HELPER_ROLES if getattr(spec, role)}
    tool = Tool(service.call, spec.effect, **helpers, settles_within=spec.settles_within)
    with suppress(ToolError):
        reader = (FailureReader if atomic else _Undeclared)(Classifier())
        Guard(
            tool, play.problem, reader, precheck=False, clock=GuardClock(play.sleep)
        ).as_function()("a key")


class _Undeclared(FailureReader):
    """Reads our own exceptions as an HTTP client's, whose refusals nobody has vouched for."""

    def of_error(
        self, error: Exception, arguments: Arguments, is_keyed_retry: bool = False
    ) -> Reading:
        reading = super().of_error(error, arguments, is_keyed_retry)
        return reading._replace(refusal=min(reading.refusal, Refusal.SHOWN))


class _Service:
    def __init__(self, play: Play) -> None:
        self._play, self._has_failed = play, False

    def _send(self, action: Action) -> None:
        play = self._play
        if self._has_failed:
            play.act(action)
        self._has_failed = True
        if not play.is_over:
            raise tool_error(play.error.kind, play.retry_after, reads=False, draw=0)

    def call(self, idempotency_key: str) -> None:
        self._send(Action.CALL)

    def fallback(self) -> None:
        self._send(Action.FALLBACK)

    def check(self) -> bool:
        self._play.act(Action.VERIFY)
        return self._play.is_over

    def reauth(self) -> None:
        self._play.act(Action.REAUTH)

    def inspect(self) -> None:
        self._play.act(Action.INSPECT)
