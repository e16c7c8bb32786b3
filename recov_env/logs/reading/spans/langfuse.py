"""Langfuse's observations, from its API and UI in camel case, or from blob storage."""

from typing import Any

from recov_env._util.errors import one_of
from recov_env.logs.reading.calls import LoggedCall, first_of
from recov_env.logs.reading.spans.span import Given, Span, tool_of, with_result
from recov_env.logs.reading.values import decoded
from recov_env.logs.reading.verdicts import MARKS

TOOL_SPANS = "type TOOL"

_LEVELS = ("DEBUG", "DEFAULT", "WARNING", "ERROR")
_TYPES = (
    *("TOOL", "SPAN", "GENERATION", "EVENT", "AGENT", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)


def recognises(record: dict[str, Any]) -> bool:
    if str(record.get("type")).upper() not in _TYPES:
        return _is_trace(record)
    has_trace = "traceId" in record or "trace_id" in record
    return has_trace and ("startTime" in record or "start_time" in record)


def _is_trace(record: dict[str, Any]) -> bool:
    return isinstance(record.get("observations"), list) and {"id", "timestamp"} <= record.keys()


def as_one_trace(record: dict[str, Any]) -> dict[str, Any]:
    """A trace with its observations and scores in it, where a download has them beside it."""
    match record:
        case {"trace": {"id": _} as trace, "observations": [dict(first), *_] as observations}:
            scores = record.get("scores") or trace.get("scores")
            start = {"timestamp": first_of(first, ("startTime", "start_time"))}
            return {**start, **trace, "observations": observations, "scores": scores}
    return record


def _attributes(record: dict[str, Any]) -> dict[str, Any]:
    """The attributes of the OpenTelemetry span that an observation was made from."""
    metadata = decoded(record.get("metadata"))
    inner = decoded(metadata.get("attributes", metadata)) if isinstance(metadata, dict) else None
    return inner if isinstance(inner, dict) else {}


def span(record: dict[str, Any]) -> Span:
    if _is_trace(record):
        whole = LoggedCall(record.get("name"), start=record["timestamp"])
        return Span(record["id"], None, None, False, whole)
    is_tool, level = str(record["type"]).upper() == "TOOL", str(record.get("level")).upper()
    if is_tool and record.get("level") is None:
        raise ValueError("it has no `level`, which tells a failure; export the `basic` fields too")
    if is_tool:
        one_of("an observation's level", level, _LEVELS)
    call = LoggedCall(
        tool_of(record.get("name"), _attributes(record)) if is_tool else record.get("name"),
        record.get("input"),
        failed=level == "ERROR",
        message=first_of(record, ("statusMessage", "status_message")),
        start=first_of(record, ("startTime", "start_time")),
        end=first_of(record, ("endTime", "end_time")),
    )
    return Span(
        first_of(record, ("traceId", "trace_id")),
        record.get("id"),
        first_of(record, ("parentObservationId", "parent_observation_id")) or None,
        is_tool,
        with_result(call, record.get("output")) if is_tool else call,
    )


def given(record: dict[str, Any]) -> Given:
    request, scores = decoded(record.get("input")), record.get("scores")
    named = [each for each in scores if isinstance(each, dict)] if isinstance(scores, list) else []
    tools = request.get("tools") if isinstance(request, dict) else None
    values = {str(each.get("name")): each.get("value") for each in named}
    for name in MARKS:  # a table's export has a column for each score, with a list of its values
        if isinstance(listed := decoded(record.get(name)), list) and listed:
            values[name] = listed[-1]
    return Given(request, tools, values)
