"""A live episode's costs and odds, in words, so that an agent can know what the oracle knows."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from recov_env.core.fault_kinds import Event
from recov_env.core.incidents.cases import Problem, cases_of
from recov_env.core.incidents.costs import Costs
from recov_env.core.tools.tool import Tool, can_duplicate, helpers_of, name_of, spec_of
from recov_env.envs.live.settings import LiveSettings

_NAMES = {
    Event.GLITCH: "a reset connection",
    Event.TIMEOUT: "a timeout",
    Event.OUTAGE: "an outage (503)",
    Event.AUTH: "an expired token",
    Event.SCHEMA_DRIFT: "a changed schema",
    Event.OPAQUE: "an unexplained error",
}

_TERMS = """\
Tools can fail. From a call's first error you have {deadline} to get its result, which earns 1.
Meanwhile each call about it costs {call_cost:g}, and {waiting}.{backup} Giving up costs nothing.
Repeating a write that must happen once costs {harm}, and so does reporting success when a call \
has not gone through. A write can take effect and still show an error{late}."""
# The same for every task, so that a server can cache all that comes before the task's prompt.
_AS_THE_TASK_SAYS = {
    "deadline": "until the deadline in the task's service terms",
    "waiting": "waiting is billed as those terms say",
    "harm": "their penalty",
    "late": ", and can take effect as late as they allow",
}
_CUT_SHORT = "Where the service terms allow less time, all the rest take effect when that is up."
_EFFECTS = {
    "read": "Only read: {}.",
    "write": "Must happen once: {}.",
    "idempotent": "Safe to repeat: {}.",
    "keyed": "Safe to repeat with the same key: {}.",
}
_REMEDIES = {
    "fallback": "{helper} is a backup for {tool}.",
    "check": "{helper} tells whether {tool} took effect.",
    "reauth": "{helper} refreshes expired credentials.",
    "inspect": "{helper} reads a schema that has changed.",
}
_WAITING = "Waiting can outlast an outage or a rate limit."
_ANY_COSTS = Costs()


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
    if not (problem.spec.can_duplicate and (kinds := sorted(filter(landed.get, landed)))):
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
    if not (problem.spec.fallback and {Event.OUTAGE, Event.RATE_LIMIT} & {*problem.fault_rates}):
        return ""
    return f"A backup shares {_percent(problem.shapes.shared)} of outages and rate limits."


def _revoking(problem: Problem) -> str:
    if not (problem.spec.reauth and Event.AUTH in problem.fault_rates):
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


def instructions(settings: LiveSettings, tools: Sequence[Tool]) -> str:
    lines = [_costs(settings, tools)]
    for effect, sentence in _EFFECTS.items():
        if names := [_named(tool) for tool in tools if tool.effect == effect]:
            lines.append(sentence.format(", ".join(names)))
    if not settings.stakes and _can_be_late(tools):
        lines += [
            f"{tool.name} takes effect within {tool.settles_within:g} s, or never."
            for tool in tools
            if tool.settles_within is not None
        ]
    if settings.priors:
        problems = {tool.name: _problem(settings, tool) for tool in tools if tool.required}
        lines += priors(problems, after_settling=_CUT_SHORT if settings.stakes else "")
    return "\n".join([*lines, *(dict.fromkeys(_remedies(tools)) if settings.name_remedies else ())])


def _costs(settings: LiveSettings, tools: Sequence[Tool]) -> str:
    costs, has_backup = settings.costs, any(tool.fallback for tool in tools)
    words = {
        "deadline": f"{costs.deadline:g} s",
        "waiting": f"waiting all {costs.deadline:g} s costs {costs.time_cost:g}",
        "backup": f" A call to a backup tool costs {costs.fallback_cost:g} at any time."
        * has_backup,
        "harm": f"{costs.harm:g}",
        "late": ", and can take effect late" if _can_be_late(tools) else ", but never late",
    }
    own = _AS_THE_TASK_SAYS if settings.stakes else {}
    return _TERMS.format(call_cost=costs.call_cost, **words | own)


def _can_be_late(tools: Sequence[Tool]) -> bool:
    return {tool.settles_within for tool in tools if can_duplicate(tool)} != {0}


def _problem(settings: LiveSettings, tool: Tool) -> Problem:
    """The tool's problem without the task's own stakes, which its prompt states."""
    problem = settings.problem(tool.name, spec := spec_of(tool))
    if not settings.stakes:
        return problem
    return problem._replace(spec=spec._replace(settles_within=None), costs=_ANY_COSTS)


def _named(tool: Tool) -> str:
    return f"{tool.name} (its {tool.key})" if tool.key else tool.name


def _remedies(tools: Sequence[Tool]) -> Iterator[str]:
    for tool in tools:
        for role, helper in helpers_of(tool):
            yield _REMEDIES[role].format(helper=name_of(helper), tool=tool.name)
    yield _WAITING
