"""What to do after each first error, and when: the oracle's actions, while none of them works.

In the model only the first call can land. A real resend can too, so on a write a schedule departs
from the oracle to look for each resend before it makes the next.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from recov_env.core.actions import TIE, Action
from recov_env.core.fault_kinds import Event
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Error, Problem, cases_of
from recov_env.core.incidents.rules import IncidentOutcome
from recov_env.core.incidents.terms import Means, Terms
from recov_env.live.advice.exact import Play, Step
from recov_env.live.advice.values import belief_on, may_have_landed

_RUINOUS = 1e6  # a harm at which the oracle takes no gamble


def _worth_of_waiting(ticks: int, terms: Terms) -> float:
    """For a call that is then sure to deliver."""
    return 1 - rules.cost(Action.CALL, terms) - ticks * rules.cost(Action.WAIT, terms)


def longest_wait(terms: Terms, worth: float = 0) -> int:
    """The most ticks for which such a wait is still worth that much, or -1."""
    ticks = range(terms.ticks + 1)
    return max((each for each in ticks if _worth_of_waiting(each, terms) >= worth), default=-1)


class RetryAfterRule(NamedTuple):
    """One rule for every Retry-After, in ticks, whether or not the profile has met its value."""

    wait_up_to: int
    fallback_above: int | None  # it is tried first, at once

    @classmethod
    def of(cls, problem: Problem) -> Self:
        terms, works = problem.terms, 1 - problem.shapes.shared
        if not problem.means.fallback or works <= terms.fallback_cost:
            return cls(longest_wait(terms), None)
        # Trying the fallback gains what waiting would lose, whenever it works.
        return cls(longest_wait(terms), longest_wait(terms, 1 - terms.fallback_cost / works))

    def steps(self, ticks: int) -> Iterator[Step]:
        if self.fallback_above is not None and ticks > self.fallback_above:
            yield Step(0, Action.FALLBACK)
        if ticks <= self.wait_up_to:
            yield Step(ticks, Action.CALL)


@dataclass(frozen=True)
class Schedule:
    """The steps for each first error, after which it gives up. It is a policy too."""

    steps: Mapping[Event, Sequence[Step]]  # for the errors that show no Retry-After
    retry_after: RetryAfterRule | None

    @classmethod
    def of(cls, problem: Problem) -> Self:
        errors = {case.error for case in cases_of(problem)}
        plain = sorted(error for error in errors if error.retry_after is None)
        steps = {error.kind: _best_steps(problem, error) for error in plain}
        is_hinted = len(plain) < len(errors)
        return cls(steps, RetryAfterRule.of(problem) if is_hinted else None)

    def __call__(self, play: Play) -> None:
        kind, seconds = play.error
        if seconds is None:
            play.follow(self.steps[kind])
        elif self.retry_after:
            play.follow(self.retry_after.steps(play.problem.terms.ticks_in(seconds)))


def can_duplicate(action: Action, means: Means) -> bool:
    """Whether the action repeats a write that landed. A key protects it only on its own tool."""
    if action is Action.CALL:
        return means.effect == "write"
    return action is Action.FALLBACK and means.can_duplicate


def ticks_to_be_sure(problem: Problem) -> int | None:
    """How long after a send a check has the last word, if the tool declares `settles_within`."""
    means, seconds = problem.means, problem.settled_after
    if not means.check or means.settles_within is None or seconds is None:
        return None
    return problem.terms.ticks_in(seconds)


def _best_steps(problem: Problem, error: Error) -> list[Step]:
    """The oracle's, with its gamble on a resend if that still pays.

    It never gambles on a claim of success, nor where a check and `settles_within` give certainty.
    """
    steps = list(_oracle_steps(problem, error))
    if not may_have_landed(error.kind, problem):
        return steps
    outcomes = Play(problem, error).follow(steps).outcomes
    choices = [steps]
    if outcomes[IncidentOutcome.DUPLICATE_WRITE] or outcomes[IncidentOutcome.FALSE_CLAIM]:
        wary = problem._replace(terms=replace(problem.terms, harm=_RUINOUS))
        safe = list(_oracle_steps(wary, error))
        can_be_sure = ticks_to_be_sure(problem) is not None
        choices = [safe] if can_be_sure or outcomes[IncidentOutcome.FALSE_CLAIM] else [safe, steps]
    return _best_start(problem, error, [list(_checked(each, problem, error)) for each in choices])


def _oracle_steps(problem: Problem, error: Error) -> Iterator[Step]:
    belief = belief_on(problem, error)
    while belief.subset and (action := belief.best_action()) is not Action.GIVE_UP:
        if action is not Action.WAIT:
            yield Step(belief.tick, action)
        belief = belief.after(action)


def _checked(steps: Iterable[Step], problem: Problem, error: Error) -> Iterator[Step]:
    """The steps, with each resend given time to settle, and checked, before the next.

    That time is `settles_within`, or else as long as the first call had. With neither, the steps
    end there, except in an outage, where the same error again says that the service is down.
    """
    sure = ticks_to_be_sure(problem)
    now, settling, resent = 0, sure, None
    for tick, action in steps:
        now = max(now, tick)
        if resent is not None and can_duplicate(action, problem.means):
            if settling is not None:
                now = max(now, resent + settling)
                if now > problem.terms.ticks:
                    return
                yield Step(now, Action.VERIFY)
            elif error.kind is not Event.OUTAGE:
                return
        yield Step(now, action)
        if action in (Action.CALL, Action.FALLBACK):
            resent = now
        elif action is Action.VERIFY and resent is None and sure is None:
            settling = now


def _best_start(problem: Problem, error: Error, choices: Iterable[list[Step]]) -> list[Step]:
    """The first steps of one choice that pay most, since delay can make the later ones a loss."""
    best, most = [], 0.0
    for steps in choices:
        play = Play(problem, error)
        for count, step in enumerate(steps, 1):
            if play.follow([step]).payoff > most + TIE * play.chance:
                best, most = steps[:count], play.payoff
    return best
