"""A schedule as rules, each in words and as data."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from recov_env.core.actions import Action
from recov_env.core.fault_kinds import EVENT_NAMES, FAULT_TABLE, Event
from recov_env.core.incidents.cases import Error, Problem, chance_landed
from recov_env.core.incidents.rules import IncidentOutcome
from recov_env.core.incidents.terms import Terms
from recov_env.live.advice.exact import Play, Step
from recov_env.live.advice.schedule import RetryAfterRule, Schedule, can_duplicate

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


def listed(parts: Sequence[str], before_last: str) -> str:
    return before_last.join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def retry_name(waits: Sequence[float]) -> str:
    return f"retry after {', '.join(f'{each:g}' for each in waits)} s" if waits else "no retry"


def statuses(kind: Event, problem: Problem) -> list[int]:
    """Those that show this kind of error.

    A 500 or a 502 leaves a write in more doubt than a 503, so there they count as timeouts.
    """
    usual = set(FAULT_TABLE[kind].exception.statuses)
    means = problem.means
    is_at_risk = means.effect == "write" or (means.effect == "keyed" and means.fallback)
    if is_at_risk and chance_landed(Event.TIMEOUT, problem) >= chance_landed(Event.OUTAGE, problem):
        usual = usual.union(_MAY_LAND) if kind is Event.TIMEOUT else usual.difference(_MAY_LAND)
    return sorted(usual)


def as_rules(schedule: Schedule, problem: Problem) -> list[dict[str, Any]]:
    rules = [_rule(kind, steps, problem) for kind, steps in schedule.steps.items()]
    if schedule.retry_after:
        place = sum(kind < Event.RATE_LIMIT for kind in schedule.steps)
        rules.insert(place, _retry_after_rule(schedule.retry_after, problem.terms))
    return rules


def seconds_in(ticks: int, terms: Terms) -> float:
    return round(ticks * terms.tick, 9)


def _rule(kind: Event, steps: Sequence[Step], problem: Problem) -> dict[str, Any]:
    codes, terms = statuses(kind, problem), problem.terms
    signs = listed([*filter(None, [_SIGNS.get(kind)]), *map(str, codes)], " or ")
    trigger = f"{signs} with no Retry-After" if kind is Event.RATE_LIMIT else signs
    text = f"{trigger}: {', then '.join(_phrases(steps, terms)) or 'give up'}"
    play = Play(problem, Error(kind)).follow(steps)
    if risk := play.outcomes[IncidentOutcome.DUPLICATE_WRITE] / play.chance:
        # If the write landed, the first resend is the one that repeats it.
        tick, action = next(step for step in steps if can_duplicate(step.action, problem.means))
        when = f" at {seconds_in(tick, terms):g} s" if tick else ""
        percent = float(f"{100 * risk:.2g}")
        text += f". Risk: the {action.name.lower()}{when} duplicates {percent:g}% of these writes"
    return {
        "error": EVENT_NAMES[kind],
        "statuses": codes,
        "steps": [
            {"seconds": seconds_in(tick, terms), "action": action.name} for tick, action in steps
        ],
        "duplicate_chance": risk,
        "text": text,
    }


def _verbs(steps: Sequence[Step]) -> list[tuple[int, str]]:
    """Each step's tick and words. A check and the call that it clears are said as one."""
    verbs: list[tuple[int, str]] = []
    for before, (tick, action) in zip([None, *steps], steps, strict=False):
        if before == (tick, Action.VERIFY) and action in (Action.CALL, Action.FALLBACK):
            verbs[-1] = tick, f"check and {_VERBS[action]}"
        else:
            verbs.append((tick, _VERBS[action]))
    return verbs


def _phrases(steps: Sequence[Step], terms: Terms) -> Iterator[str]:
    """A step with no time follows the one before it at once."""
    now = 0
    for verb, run in itertools.groupby(_verbs(steps), key=lambda pair: pair[1]):
        ticks = [tick for tick, _ in run]
        if ticks[-1] > now:
            times = listed([f"{seconds_in(tick, terms):g}" for tick in ticks], " and ")
            yield f"{verb} at {times} s"
        else:
            yield f"{verb} at once, up to {len(ticks)} times" if len(ticks) > 1 else verb
        now = ticks[-1]


def _retry_after_rule(rule: RetryAfterRule, terms: Terms) -> dict[str, Any]:
    longest = seconds_in(rule.wait_up_to, terms) if rule.wait_up_to >= 0 else None
    above = None if rule.fallback_above is None else seconds_in(rule.fallback_above, terms)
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
