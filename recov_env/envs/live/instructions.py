"""The terms of a live episode, in words, so that an agent can know what the oracle knows."""

from collections.abc import Iterator, Sequence

from recov_env.core.calls.tool import Tool, can_duplicate, helpers_of, means_of, name_of
from recov_env.core.incidents.cases import Problem
from recov_env.core.incidents.terms import Terms
from recov_env.envs.live.priors import priors
from recov_env.envs.live.settings import LiveSettings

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
_ANY_TERMS = Terms()


def instructions(settings: LiveSettings, tools: Sequence[Tool]) -> str:
    lines = [_terms(settings, tools)]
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


def _terms(settings: LiveSettings, tools: Sequence[Tool]) -> str:
    terms, has_backup = settings.terms, any(tool.fallback for tool in tools)
    words = {
        "deadline": f"{terms.deadline:g} s",
        "waiting": f"waiting all {terms.deadline:g} s costs {terms.time_cost:g}",
        "backup": f" A call to a backup tool costs {terms.fallback_cost:g} at any time."
        * has_backup,
        "harm": f"{terms.harm:g}",
        "late": ", and can take effect late" if _can_be_late(tools) else ", but never late",
    }
    own = _AS_THE_TASK_SAYS if settings.stakes else {}
    return _TERMS.format(call_cost=terms.call_cost, **words | own)


def _can_be_late(tools: Sequence[Tool]) -> bool:
    return {tool.settles_within for tool in tools if can_duplicate(tool)} != {0}


def _problem(settings: LiveSettings, tool: Tool) -> Problem:
    """Without the task's own stakes, which its prompt states."""
    problem = settings.problem(tool.name, means := means_of(tool))
    if not settings.stakes:
        return problem
    return problem._replace(means=means._replace(settles_within=None), terms=_ANY_TERMS)


def _named(tool: Tool) -> str:
    return f"{tool.name} (its {tool.key})" if tool.key else tool.name


def _remedies(tools: Sequence[Tool]) -> Iterator[str]:
    for tool in tools:
        for role, helper in helpers_of(tool):
            yield _REMEDIES[role].format(helper=name_of(helper), tool=tool.name)
    yield _WAITING
