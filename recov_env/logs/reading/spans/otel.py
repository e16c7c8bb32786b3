"""OpenTelemetry's spans: as OTLP JSON, from the SDK's `to_json`, or as Phoenix's flat rows."""

import re
from collections.abc import Iterator
from typing import Any

from recov_env.core.classifier.statuses import SUCCESS, read_status
from recov_env.logs.reading.calls import LoggedCall, first_of
from recov_env.logs.reading.spans.span import Given, Span, request_of, tool_of, with_result
from recov_env.logs.reading.values import parsed

TOOL_SPANS = "gen_ai.operation.name execute_tool, or openinference.span.kind TOOL"

_TRACES = ("trace_id", "traceId", "context.trace_id")
_IDS = ("spanId", "span_id", "context.span_id")
_STARTS = ("start_time", "startTimeUnixNano", "start_time_unix_nano", "startTime")
_ENDS = ("end_time", "endTimeUnixNano", "end_time_unix_nano", "endTime")
_PARENTS = ("parent_id", "parentSpanId", "parent_span_id", "parentId")
_KINDS = ("openinference.span.kind", "traceloop.span.kind", "langfuse.observation.type")
_REQUEST_KINDS = {"client": "client", "3": "client", "server": "server", "2": "server"}
_INPUTS = ("input.value", "traceloop.entity.input", "langfuse.observation.input")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "tool_arguments", "ai.toolCall.args", *_INPUTS)
_RESULTS = (
    *("gen_ai.tool.call.result", "tool_response", "ai.toolCall.result"),
    *("output.value", "traceloop.entity.output", "langfuse.observation.output"),
)
_STATUSES = ("http.response.status_code", "http.status_code", "rpc.grpc.status_code")
_TELLING = {*_STATUSES, "error.type", "langfuse.observation.level"}
_WORKED = {"", "0", "1", "unset", "ok", "status_code_unset", "status_code_ok"}
_FAILED = {"2", "error", "status_code_error"}
_HISTORIES = ("gen_ai.input.messages", "pydantic_ai.all_messages", "ai.prompt.messages")
_FLAT_MESSAGE = re.compile(r"((?:llm\.input_messages|gen_ai\.prompt)\.\d+(?:\.message)?)\.role")


def recognises(record: dict[str, Any]) -> bool:
    if not resembles(record):
        return False
    has_id = "context" in record or first_of(record, _IDS) is not None
    has_body = isinstance(record.get("status"), dict) or "span_kind" in record
    return (has_id and (has_body or bool(_attributes(record)))) or span(record).is_tool


def resembles(record: dict[str, Any]) -> bool:
    """Whether a record has a name and a start, which will do beside one that is recognised."""
    return "name" in record and first_of(record, _STARTS) is not None


def span(record: dict[str, Any]) -> Span:
    attributes, name = _attributes(record), str(record["name"])
    ids = record["context"] if isinstance(record.get("context"), dict) else record
    is_tool = _is_tool(name, attributes, record.get("span_kind"))
    kind = "" if is_tool else _request_kind(record, attributes)
    call = LoggedCall(
        tool_of(name, attributes) if is_tool else request_of(name, attributes) if kind else name,
        first_of(attributes, _ARGUMENTS),
    )
    call.start, call.end = _time(first_of(record, _STARTS)), _time(first_of(record, _ENDS))
    _add_outcome(call, record, attributes)
    return Span(
        first_of(ids, _TRACES),
        first_of(ids, _IDS),
        first_of(record, _PARENTS) or None,
        is_tool,
        with_result(call, first_of(attributes, _RESULTS)) if is_tool else call,
        kind,
    )


def _request_kind(record: dict[str, Any], attributes: dict[str, Any]) -> str:
    """Whether an HTTP or RPC span is a "client" or a "server". Blank for any other span."""
    if not any(name.startswith(("http.", "url.", "rpc.")) for name in attributes):
        return ""
    return _REQUEST_KINDS.get(re.sub(r".*[._]", "", str(record.get("kind")).lower()), "")


def given(record: dict[str, Any]) -> Given:
    attributes = _attributes(record)
    flat = [
        {"role": role, "content": attributes.get(f"{key[1]}.content")}
        for name, role in attributes.items()
        if (key := _FLAT_MESSAGE.fullmatch(name)) and f"{key[1]}.content" in attributes
    ]
    history = parsed(first_of(attributes, _HISTORIES))
    messages = [_as_chat(each) for each in history] if isinstance(history, list) else flat
    schemas = [value for name, value in attributes.items() if name.endswith(".tool.json_schema")]
    tools = attributes.get("gen_ai.tool.definitions") or schemas
    return Given(messages or first_of(attributes, _INPUTS), tools)


def with_plain_attributes(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"attributes": _attributes(record)}


def _as_chat(message: dict[str, Any]) -> dict[str, Any]:
    """A message in chat's form. One with no text, such as a result, becomes the system's."""
    if "parts" not in message:
        return message
    texts = [part.get("content", "") for part in message["parts"] if part.get("type") == "text"]
    return {"role": message["role"] if texts else "system", "content": "".join(texts)}


def _is_tool(name: str, attributes: dict[str, Any], own_kind: object) -> bool:
    if operation := attributes.get("gen_ai.operation.name"):
        return bool(operation == "execute_tool")
    if kind := first_of(attributes, _KINDS):
        return str(kind).lower() == "tool"
    is_named = "gen_ai.tool.name" in attributes or "ai.toolCall.name" in attributes
    return is_named or own_kind == "TOOL" or name.startswith("execute_tool ")


def _add_outcome(call: LoggedCall, record: dict[str, Any], attributes: dict[str, Any]) -> None:
    """Sets how a call ended. UNSET is a success even beside an exception, which was handled."""
    status = record.get("status")
    if isinstance(status, dict):
        code = first_of(status, ("status_code", "code"))
        text = first_of(status, ("description", "message"))
    else:
        code, text = record.get("status_code", status), record.get("status_message")
    kind, text = attributes.get("error.type"), text or record.get("error")
    word = "" if code is None else str(code).strip().lower()
    is_own = word in _WORKED or word in _FAILED  # some exporters put HTTP's status there
    if word in _WORKED and attributes.keys().isdisjoint(_TELLING) and not record.get("error"):
        call.failed = False
        return
    call.status = first_of(attributes, _STATUSES) or (None if is_own else code)
    call.failed = (
        (word in _FAILED if is_own else read_status(word) is not SUCCESS)
        or bool(kind or record.get("error"))
        or attributes.get("langfuse.observation.level") == "ERROR"
    )
    if not call.failed:
        return
    thrown = [_attributes(e) for e in record.get("events") or () if e.get("name") == "exception"]
    last = thrown[-1] if thrown else {}
    call.error = last.get("exception.message") or text or attributes.get("error.message")
    if str(kind).isdigit():
        call.status, kind = kind, None
    call.exception_type = last.get("exception.type") or kind
    header = attributes.get("http.response.header.retry-after")
    call.retry_after = header[0] if isinstance(header, list) and header else header


def _time(value: Any) -> Any:
    """A span's time, which JavaScript writes as a pair of seconds and nanoseconds."""
    return value[0] + value[1] / 1e9 if isinstance(value, list) and len(value) == 2 else value


def _attributes(record: dict[str, Any]) -> dict[str, Any]:
    attributes = record.get("attributes")
    if isinstance(attributes, str):
        attributes = parsed(attributes)
    if isinstance(attributes, list):
        return {pair["key"]: _plain(pair.get("value")) for pair in attributes}
    if isinstance(attributes, dict):
        is_nested = "openinference" in attributes or "gen_ai" in attributes
        return dict(_dotted(attributes)) if is_nested else attributes
    named = ((key.partition("attributes.")[2], value) for key, value in record.items())
    return {key: value for key, value in named if key and value is not None}


def _dotted(attributes: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in attributes.items():
        yield prefix + key, value
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")


def _plain(value: Any) -> Any:
    """An attribute's value, out of the object in which OTLP names its type."""
    if not isinstance(value, dict):
        return value
    for kind, inner in value.items():
        if not isinstance(inner, dict):
            return int(inner) if kind.startswith("int") else inner
        items = inner.get("values", [])
        is_array = kind.startswith("array")
        return list(map(_plain, items)) if is_array else _attributes({"attributes": items})
    return None
