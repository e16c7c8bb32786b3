"""What the formats of spans share: a span, and its tool's name as each tracer writes it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from recov_env.logs.reading.calls import LoggedCall, first_of
from recov_env.logs.reading.messages import ResultPart, from_langchain
from recov_env.logs.reading.values import decoded, parsed, text_of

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
    """The name of a span's tool. None if it has only a name that every tool's span shares."""
    if (named := first_of(attributes, _ATTRIBUTES)) or not isinstance(span_name, str):
        return named or span_name
    prefix = _PREFIX.match(span_name)
    name = span_name[prefix.end() :] if prefix else span_name
    return None if _GENERIC.fullmatch(name) else name


def request_of(span_name: str, attributes: Mapping[str, Any]) -> str:
    """A request's method and route, since its span is often named only "GET"."""
    if " /" in span_name or not (route := first_of(attributes, (*_ROUTES, "http.target"))):
        method, space, rest = span_name.partition(" /")
        return f"{method.upper()}{space}{rest}" if space else span_name
    return f"{first_of(attributes, _METHODS) or ''} {route}".strip()


class Span(NamedTuple):
    trace: Any
    id: Any
    parent: Any
    is_tool: bool
    call: LoggedCall  # any other span has a name, times and an outcome too
    kind: str = ""  # "client" or "server", if it is of a request
    tells_outcome: bool = True  # whether it has any field that could show a failure


class Given(NamedTuple):
    """What a span tells of its run."""

    input: Any
    tools: Any = None
    scores: Mapping[str, Any] = {}


def with_result(call: LoggedCall, output: Any) -> LoggedCall:
    """Sets a call's result, taking it and its flag out of any message that carries it."""
    if isinstance(output, str) and (
        output[:1] == '"' or "tool_call_id" in output or "isError" in output
    ):
        output = decoded(output)
    if isinstance(output, dict) and "isError" in output and "content" in output:  # from MCP
        call.failed, output = call.failed or bool(output["isError"]), text_of(output["content"])
    elif isinstance(output, dict) and "tool_call_id" in str(output.get("kwargs", output)):
        match from_langchain({"type": "tool"} | output):
            case [ResultPart(_, content, failed)]:
                call.failed, output = call.failed or failed, text_of(content)
    call.result = output
    return call


def named_arguments(given: Any, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments by name. Tracers also record `args` and `kwargs`, or one bare value."""
    match decoded(given):
        case {"type": "tool_call", "args": dict(named)}:
            return named
        case {"args": list(placed), "kwargs": dict(named)}:
            if len(placed) == 1 and isinstance(placed[0], dict) and not parameters:
                return placed[0] | named
            names = [*parameters, *(f"arg{n}" for n in range(len(parameters), len(placed)))]
            return dict(zip(names, placed, strict=False)) | named
        case {"input": value, **rest} if not rest and "input" not in parameters:
            pass
        case dict(named):
            return named
        case value:
            pass
    if isinstance(inner := parsed(value), dict):
        return inner
    if value in (None, ""):
        return {}
    return {next(iter(parameters)) if len(parameters) == 1 else "input": value}
