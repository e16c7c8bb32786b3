"""The terms of a live episode, in words, so that an agent can know what the oracle knows."""

from collections.abc import Iterator, Sequence

from recov_env.core.calls.tool import Tool, helpers_of, means_of, name_of
from recov_env.envs.live.priors import priors
from recov_env.envs.live.settings import LiveSettings

_TERMS = """\
Tools can fail. From a call's first error you have {deadline:g} s to get its result, which earns 1.
Meanwhile each call about it costs {call_cost:g}, and waiting all {deadline:g} s costs \
{time_cost:g}. A call to a backup tool costs {fallback_cost:g} at any time. Giving up costs nothing.
Repeating a write that must happen once costs {harm:g}, and so does reporting success when a call \
has not gone through. A write can take effect and still show an error, and can take effect late."""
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


def instructions(settings: LiveSettings, tools: Sequence[Tool]) -> str:
    lines = [_TERMS.format(**vars(settings.terms))]
    for effect, sentence in _EFFECTS.items():
        if names := [_named(tool) for tool in tools if tool.effect == effect]:
            lines.append(sentence.format(", ".join(names)))
    lines += [
        f"{tool.name} takes effect within {tool.settles_within:g} s, or never."
        for tool in tools
        if tool.settles_within is not None
    ]
    if settings.priors:
        faulty = [tool for tool in tools if tool.required]
        lines += priors({tool.name: settings.problem(tool.name, means_of(tool)) for tool in faulty})
    return "\n".join([*lines, *(dict.fromkeys(_remedies(tools)) if settings.name_remedies else ())])


def _named(tool: Tool) -> str:
    return f"{tool.name} (its {tool.key})" if tool.key else tool.name


def _remedies(tools: Sequence[Tool]) -> Iterator[str]:
    for tool in tools:
        for role, helper in helpers_of(tool):
            yield _REMEDIES[role].format(helper=name_of(helper), tool=tool.name)
    yield _WAITING
