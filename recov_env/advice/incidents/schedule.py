"""A schedule: what the oracle does after each first error and when, as data and in words.

In the model only the first call can land. A real resend can too, so on a write a schedule departs
from the oracle to look for each resend before it makes the next.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from recov_env.advice.incidents.exact import Play, TimedAction, belief_on, may_have_landed
from recov_env.core.actions import TIE, Action
from recov_env.core.fault_kinds import EVENT_NAMES, FAULT_TABLE, Event
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Error, Problem, cases_of, chance_landed
from recov_env.core.incidents.costs import Costs, ToolSpec
from recov_env.core.incidents.rules import IncidentOutcome

_RUINOUS = 1e6  # a harm at which the oracle takes no gamble

_VERBS = {
    Action.CALL: "call",
    Action.FALLBACK: "try the fallback",
    Action.VERIFY: "check",
    Action.REAUTH: "refresh credentials",
    Action.INSPECT: "read the schema",
    Action.FINISH: "take it as done",
}
_SIGNS = {Event.GLITCH: "reset", Event.TIMEOUT: "timeout", Event.OPAQUE: "no stated cause"}
_MAY_LAND = 500, 502  # of an outage's statuses


def _worth_of_waiting(ticks: int, costs: Costs) -> float:
    """The payoff of waiting for so many ticks, for a call that is then sure to deliver."""
    return 1 - rules.cost(Action.CALL, costs) - ticks * rules.cost(Action.WAIT, costs)


def longest_wait(costs: Costs, worth: float = 0) -> int:
    """The most ticks for which such a wait is still worth that much, or -1."""
    ticks = range(costs.ticks + 1)
    return max((each for each in ticks if _worth_of_waiting(each, costs) >= worth), default=-1)


class RetryAfterRule(NamedTuple):
    """One rule for every Retry-After, in ticks, whether or not the profile has met its value."""

    wait_up_to: int
    fallback_above: int | None  # it is tried first, at once

    @classmethod
    def of(cls, problem: Problem) -> Self:
        costs, works = problem.costs, 1 - problem.shapes.shared
        if not problem.spec.fallback or works <= costs.fallback_cost:
            return cls(longest_wait(costs), None)
        # Trying the fallback gains what waiting would lose, whenever it works.
        return cls(longest_wait(costs), longest_wait(costs, 1 - costs.fallback_cost / works))

    def steps(self, ticks: int) -> Iterator[TimedAction]:
        if self.fallback_above is not None and ticks > self.fallback_above:
            yield TimedAction(0, Action.FALLBACK)
        if ticks <= self.wait_up_to:
            yield TimedAction(ticks, Action.CALL)


@dataclass(frozen=True)
class Schedule:
    """The steps for each first error, after which it gives up. It is a policy too."""

    steps: Mapping[Event, Sequence[TimedAction]]  # for the errors that show no Retry-After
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
            play.follow(self.retry_after.steps(play.problem.costs.ticks_in(seconds)))


def _can_duplicate(action: Action, spec: ToolSpec) -> bool:
    """Whether the action repeats a write that landed. A key protects it only on its own tool."""
    if action is Action.CALL:
        return spec.effect == "write"
    return action is Action.FALLBACK and spec.can_duplicate


def ticks_to_be_sure(problem: Problem) -> int | None:
    """How long after a send a check has the last word, if the tool declares `settles_within`."""
    spec, seconds = problem.spec, problem.settled_after
    if not spec.check or spec.settles_within is None or seconds is None:
        return None
    return problem.costs.ticks_in(seconds)


def _best_steps(problem: Problem, error: Error) -> list[TimedAction]:
    """The oracle's steps after an error, with its gamble on a resend if that still pays.

    It never gambles on a claim of success, nor where a check and `settles_within` give certainty.
    """
    steps = list(_oracle_steps(problem, error))
    if not may_have_landed(error.kind, problem):
        return steps
    outcomes = Play(problem, error).follow(steps).outcomes
    choices = [steps]
    if outcomes[IncidentOutcome.DUPLICATE_WRITE] or outcomes[IncidentOutcome.FALSE_CLAIM]:
        wary = problem._replace(costs=replace(problem.costs, harm=_RUINOUS))
        safe = list(_oracle_steps(wary, error))
        can_be_sure = ticks_to_be_sure(problem) is not None
        choices = [safe] if can_be_sure or outcomes[IncidentOutcome.FALSE_CLAIM] else [safe, steps]
    return _best_start(problem, error, [list(_checked(each, problem, error)) for each in choices])


def _oracle_steps(problem: Problem, error: Error) -> Iterator[TimedAction]:
    belief = belief_on(problem, error)
    while belief.subset and (action := belief.best_action()) is not Action.GIVE_UP:
        if action is not Action.WAIT:
            yield TimedAction(belief.tick, action)
        belief = belief.after(action)


def _checked(steps: Iterable[TimedAction], problem: Problem, error: Error) -> Iterator[TimedAction]:
    """The steps, with each resend given time to settle, and checked, before the next.

    That time is `settles_within`, or else as long as the first call had. With neither, the steps
    end there, except in an outage, where the same error again says that the service is down.
    """
    sure = ticks_to_be_sure(problem)
    now, settling, resent = 0, sure, None
    for tick, action in steps:
        now = max(now, tick)
        if resent is not None and _can_duplicate(action, problem.spec):
            if settling is not None:
                now = max(now, resent + settling)
                if now > problem.costs.ticks:
                    return
                yield TimedAction(now, Action.VERIFY)
            elif error.kind is not Event.OUTAGE:
                return
        yield TimedAction(now, action)
        if action in (Action.CALL, Action.FALLBACK):
            resent = now
        elif action is Action.VERIFY and resent is None and sure is None:
            settling = now


def _best_start(
    problem: Problem, error: Error, choices: Iterable[list[TimedAction]]
) -> list[TimedAction]:
    """The first steps of one choice that pay most, since delay can make the later ones a loss."""
    best, most = [], 0.0
    for steps in choices:
        play = Play(problem, error)
        for count, step in enumerate(steps, 1):
            if play.follow([step]).payoff > most + TIE * play.chance:
                best, most = steps[:count], play.payoff
    return best


def listed(parts: Sequence[str], before_last: str) -> str:
    return before_last.join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def retry_name(waits: Sequence[float]) -> str:
    return f"retry after {', '.join(f'{each:g}' for each in waits)} s" if waits else "no retry"


def statuses(kind: Event, problem: Problem) -> list[int]:
    """The HTTP statuses that show this kind of error.

    A 500 or a 502 leaves a write in more doubt than a 503, so there they count as timeouts.
    """
    usual = set(FAULT_TABLE[kind].exception.statuses)
    spec = problem.spec
    is_at_risk = spec.effect == "write" or (spec.effect == "keyed" and spec.fallback)
    if is_at_risk and chance_landed(Event.TIMEOUT, problem) >= chance_landed(Event.OUTAGE, problem):
        usual = usual.union(_MAY_LAND) if kind is Event.TIMEOUT else usual.difference(_MAY_LAND)
    return sorted(usual)


def as_rules(schedule: Schedule, problem: Problem) -> list[dict[str, Any]]:
    rules = [_rule(kind, steps, problem) for kind, steps in schedule.steps.items()]
    if schedule.retry_after:
        place = sum(kind < Event.RATE_LIMIT for kind in schedule.steps)
        rules.insert(place, _retry_after_rule(schedule.retry_after, problem.costs))
    return rules


def seconds_in(ticks: int, costs: Costs) -> float:
    return round(ticks * costs.tick, 9)


def _rule(kind: Event, steps: Sequence[TimedAction], problem: Problem) -> dict[str, Any]:
    codes, costs = statuses(kind, problem), problem.costs
    signs = listed([*filter(None, [_SIGNS.get(kind)]), *map(str, codes)], " or ")
    trigger = f"{signs} with no Retry-After" if kind is Event.RATE_LIMIT else signs
    text = f"{trigger}: {', then '.join(_phrases(steps, costs)) or 'give up'}"
    play = Play(problem, Error(kind)).follow(steps)
    if risk := play.outcomes[IncidentOutcome.DUPLICATE_WRITE] / play.chance:
        # If the write landed, the first resend is the one that repeats it.
        tick, action = next(step for step in steps if _can_duplicate(step.action, problem.spec))
        when = f" at {seconds_in(tick, costs):g} s" if tick else ""
        percent = float(f"{100 * risk:.2g}")
        text += f". Risk: the {action.name.lower()}{when} duplicates {percent:g}% of these writes"
    return {
        "error": EVENT_NAMES[kind],
        "statuses": codes,
        "steps": [
            {"seconds": seconds_in(tick, costs), "action": action.name} for tick, action in steps
        ],
        "duplicate_chance": risk,
        "text": text,
    }


def _verbs(steps: Sequence[TimedAction]) -> list[tuple[int, str]]:
    """Each step's tick and words. A check and the call that it clears are said as one."""
    verbs: list[tuple[int, str]] = []
    for before, (tick, action) in zip([None, *steps], steps, strict=False):
        if before == (tick, Action.VERIFY) and action in (Action.CALL, Action.FALLBACK):
            verbs[-1] = tick, f"check and {_VERBS[action]}"
        else:
            verbs.append((tick, _VERBS[action]))
    return verbs


def _phrases(steps: Sequence[TimedAction], costs: Costs) -> Iterator[str]:
    """The steps in words. One with no time follows the one before it at once."""
    now = 0
    for verb, run in itertools.groupby(_verbs(steps), key=lambda pair: pair[1]):
        ticks = [tick for tick, _ in run]
        if ticks[-1] > now:
            times = listed([f"{seconds_in(tick, costs):g}" for tick in ticks], " and ")
            yield f"{verb} at {times} s"
        else:
            yield f"{verb} at once, up to {len(ticks)} times" if len(ticks) > 1 else verb
        now = ticks[-1]


def _retry_after_rule(rule: RetryAfterRule, costs: Costs) -> dict[str, Any]:
    longest = seconds_in(rule.wait_up_to, costs) if rule.wait_up_to >= 0 else None
    above = None if rule.fallback_above is None else seconds_in(rule.fallback_above, costs)
    text = "give up" if longest is None else f"call when it says, if that is within {longest:g} s"
    if above is not None:
        when = f" if it says over {above:g} s" if above >= 0 else ""
        text = f"try the fallback{when}; otherwise, or if that fails, {text}"
    return {
        "error": "rate_limit",
        "statuses": list(FAULT_TABLE[Event.RATE_LIMIT].exception.statuses),
        "retry_after": {"wait_up_to": longest, "fallback_above": above},
        "duplicate_chance": 0.0,
        "text": f"429 with Retry-After: {text}",
    }
