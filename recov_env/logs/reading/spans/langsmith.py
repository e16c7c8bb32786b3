"""LangSmith's runs."""

from typing import Any

from recov_env.logs.reading.calls import LoggedCall, first_of
from recov_env.logs.reading.spans.span import Given, Span, tool_of, with_result
from recov_env.logs.reading.values import parsed

TOOL_SPANS = "run_type tool"

_TYPES = ("tool", "chain", "llm", "chat_model", "retriever", "embedding", "prompt", "parser")


def recognises(record: dict[str, Any]) -> bool:
    return (
        "run_type" in record and _type(record) in _TYPES and {"name", "start_time"} <= record.keys()
    )


def _type(record: dict[str, Any]) -> str:
    return str(record["run_type"]).lower()


def span(record: dict[str, Any]) -> Span:
    status, error = str(record.get("status")).lower(), record.get("error")
    call = LoggedCall(
        tool_of(record["name"], {}) if _type(record) == "tool" else record["name"],
        record.get("inputs"),
        is_answered=status != "pending" and record.get("end_time", True) is not None,
        failed=bool(error) or status == "error",
        error=error,
        start=record["start_time"],
        end=record.get("end_time"),
    )
    if is_tool := _type(record) == "tool":
        outputs = parsed(record.get("outputs"))
        is_wrapped = isinstance(outputs, dict) and outputs.keys() <= {"output"}
        with_result(call, outputs.get("output") if is_wrapped else outputs)
    own, parent = first_of(record, ("id", "run_id")), record.get("parent_run_id")
    tells = not record.keys().isdisjoint(("status", "error", "outputs"))
    return Span(record.get("trace_id") or parent or own, own, parent, is_tool, call, "", tells)


def given(record: dict[str, Any]) -> Given:
    request = (parsed(record.get("extra")) or {}).get("invocation_params") or {}
    feedback = parsed(record.get("feedback_stats")) or {}
    scores = {name: stats.get("avg") for name, stats in feedback.items()}
    return Given(record.get("inputs"), request.get("tools"), scores)
