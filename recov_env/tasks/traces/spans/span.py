"""What the formats of spans share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from recov_env.tasks.traces.calls import ToolCall
from recov_env.tasks.traces.messages import langchain
from recov_env.tasks.traces.messages.parts import Answered
from recov_env.tasks.traces.values import decoded, parsed, text_of


class Span(NamedTuple):
    trace: Any
    id: Any
    parent: Any
    is_tool: bool
    call: ToolCall  # any other span has a name, times and an outcome too
    kind: str = ""  # "client" or "server", if it is of a request
    tells_outcome: bool = True  # whether it has any field that could show a failure


class Given(NamedTuple):
    """What a span tells of its run."""

    input: Any
    tools: Any = None
    scores: Mapping[str, Any] = {}


def with_result(call: ToolCall, output: Any) -> ToolCall:
    """A tracer may record the message that carries the result, with a flag of its own."""
    if isinstance(output, str) and (
        output[:1] == '"' or "tool_call_id" in output or "isError" in output
    ):
        output = decoded(output)
    if isinstance(output, dict) and "isError" in output and "content" in output:  # from MCP
        call.failed, output = call.failed or bool(output["isError"]), text_of(output["content"])
    elif isinstance(output, dict) and "tool_call_id" in str(output.get("kwargs", output)):
        match langchain.parts({"type": "tool"} | output):
            case [Answered(_, content, failed)]:
                call.failed, output = call.failed or failed, text_of(content)
    call.result = output
    return call


def named_arguments(given: Any, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Tracers record the arguments by name, as `args` and `kwargs`, or as one bare value."""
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
