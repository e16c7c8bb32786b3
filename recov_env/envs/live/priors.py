"""How faults tend to behave, in plain words. The oracle knows these odds, so agents may too."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from recov_env.core.fault_kinds import Event
from recov_env.core.incidents.cases import Problem, cases_of

_NAMES = {
    Event.GLITCH: "a reset connection",
    Event.TIMEOUT: "a timeout",
    Event.OUTAGE: "an outage (503)",
    Event.AUTH: "an expired token",
    Event.SCHEMA_DRIFT: "a changed schema",
    Event.OPAQUE: "an unexplained error",
}


def priors(problems: Mapping[str, Problem], after_settling: str = "") -> Iterator[str]:
    """A sentence for each topic. It names its tools only where they differ."""
    said = {name: _sentences(problem) for name, problem in problems.items()}
    for topic in range(len(_TOPICS)):
        tools: dict[str, list[str]] = {}
        for name, sentences in said.items():
            if sentences[topic]:
                tools.setdefault(sentences[topic], []).append(name)
        for sentence, names in tools.items():
            yield sentence if len(tools) == 1 else f"For {', '.join(names)}: {sentence}"
        if tools and after_settling and _TOPICS[topic] is _settling:
            yield after_settling


@functools.lru_cache(maxsize=1024)
def _sentences(problem: Problem) -> list[str]:
    return [topic(problem) for topic in _TOPICS]


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share < 0.01 or share > 0.99 else f"{share:.0%}"


def _listed(parts: Iterable[str]) -> str:
    return ", ".join(parts)


def _landing(problem: Problem) -> str:
    shown, landed = defaultdict[Event, float](float), defaultdict[Event, float](float)
    for case, chance in cases_of(problem).items():
        shown[case.error.kind] += chance
        landed[case.error.kind] += chance * case.landed
    if not (problem.means.can_duplicate and (kinds := sorted(filter(landed.get, landed)))):
        return ""
    odds = _listed(f"{_percent(landed[k] / shown[k])} after {_NAMES[k]}" for k in kinds)
    return f"The chance that a failed write went through is {odds}, and 0 after other errors."


def _settling(problem: Problem) -> str:
    if not _landing(problem) or problem.settled_after == 0:
        return ""
    last = problem.settled_after or math.inf
    points = [point for point in problem.shapes.settle_seconds if point[0] < last]
    points += [(last, 1)] * (last < math.inf)
    odds = _listed(f"{_percent(p)} " + (f"within {s:g} s" if s else "at once") for s, p in points)
    return f"Such writes take effect: {odds}. Until then no check or read shows them."


def _repeats(problem: Problem) -> str:
    if not {Event.GLITCH, Event.TIMEOUT} & problem.fault_rates.keys():
        return ""
    odds = _percent(problem.shapes.repeats[0])
    return f"After a timeout or a reset, the next try works {odds} of the time, with no wait."


def _outages(problem: Problem) -> str:
    if Event.OUTAGE not in problem.fault_rates:
        return ""
    odds = _listed(f"{_percent(p)} within {s:g} s" for s, p in problem.shapes.outage_seconds if s)
    return f"Outages (5xx) end: {odds}."


def _rate_limits(problem: Problem) -> str:
    if Event.RATE_LIMIT not in problem.fault_rates or problem.shapes.hinted == 1:
        return ""
    odds = _listed(f"{s:g} s ({_percent(p)})" for s, p in problem.shapes.retry_after_seconds)
    return f"A rate limit with no Retry-After lasts {odds}."


def _sharing(problem: Problem) -> str:
    if not (problem.means.fallback and {Event.OUTAGE, Event.RATE_LIMIT} & {*problem.fault_rates}):
        return ""
    return f"A backup shares {_percent(problem.shapes.shared)} of outages and rate limits."


def _revoking(problem: Problem) -> str:
    if not (problem.means.reauth and Event.AUTH in problem.fault_rates):
        return ""
    return f"New credentials cure {_percent(1 - problem.rates.revoked)} of expired tokens."


def _unexplained(problem: Problem) -> str:
    causes: dict[Event, float] = {}
    for case, chance in cases_of(problem).items():
        if case.error.kind is Event.OPAQUE:
            causes[case.fault] = causes.get(case.fault, 0.0) + chance
    odds = _listed(f"{_NAMES[k]} ({_percent(p / sum(causes.values()))})" for k, p in causes.items())
    return f"An unexplained error is {odds}." if causes else ""


_TOPICS: tuple[Callable[[Problem], str], ...] = (
    *(_landing, _settling, _repeats, _outages),
    *(_rate_limits, _sharing, _revoking, _unexplained),
)
