"""A tool's name, from a span that tracers name each in their own way."""

import re
from collections.abc import Mapping
from typing import Any

from recov_env.tasks.traces.calls import first_of

_ATTRIBUTES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_PREFIX = re.compile(
    r"(?:(?:running|executing|calling|run|execute|call|invoke)[ _]tool|tools?[/ _]call)[:.]? +"
    r"|(?:tool|function): *",
    re.IGNORECASE,
)
_GENERIC = re.compile(
    r"(?:ai\.|mcp\.)?(?:(?:running|execute|run|call|invoke)[ _]?)?(?:\d+ )?tools?"
    r"(?:[ _/.-]?(?:call|execution|use))?",
    re.IGNORECASE,
)
_ROUTES = ("http.route", "url.template", "url.full", "http.url", "url.path", "http.path")
_METHODS = ("http.request.method", "http.method")


def tool_of(span_name: Any, attributes: Mapping[str, Any]) -> Any:
    """None if the span has only a name that every tool's span shares."""
    if (named := first_of(attributes, _ATTRIBUTES)) or not isinstance(span_name, str):
        return named or span_name
    prefix = _PREFIX.match(span_name)
    name = span_name[prefix.end() :] if prefix else span_name
    return None if _GENERIC.fullmatch(name) else name


def request_of(span_name: str, attributes: Mapping[str, Any]) -> str:
    """For the span of a request, which is often named only "GET"."""
    if " /" in span_name or not (route := first_of(attributes, (*_ROUTES, "http.target"))):
        method, space, rest = span_name.partition(" /")
        return f"{method.upper()}{space}{rest}" if space else span_name
    return f"{first_of(attributes, _METHODS) or ''} {route}".strip()
