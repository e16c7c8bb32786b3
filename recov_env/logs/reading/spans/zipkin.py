"""Zipkin's spans, in version 2 of its format."""

from typing import Any

from recov_env.logs.reading.spans import otel
from recov_env.logs.reading.spans.span import Given, Span

TOOL_SPANS = otel.TOOL_SPANS


def recognises(record: dict[str, Any]) -> bool:
    has_time = str(record.get("timestamp")).removesuffix(".0").isdecimal()
    return has_time and "traceId" in record and "id" in record and "type" not in record


def span(record: dict[str, Any]) -> Span:
    return otel.span(_as_otel(record))


def given(record: dict[str, Any]) -> Given:
    return otel.given(_as_otel(record))


def _as_otel(record: dict[str, Any]) -> dict[str, Any]:
    """The span in OpenTelemetry's form. Zipkin counts microseconds, and `error` may be empty."""
    tags, start = record.get("tags") or {}, float(record["timestamp"])
    error = tags.get("error", "false")
    has_failed = error != "false" or tags.get("otel.status_code") == "ERROR"
    return {
        "name": record.get("name", ""),
        "kind": record.get("kind"),
        "trace_id": record["traceId"],
        "span_id": record["id"],
        "parent_id": record.get("parentId"),
        "start_time": start / 1e6,
        "end_time": (start + float(record.get("duration") or 0)) / 1e6,
        "attributes": tags,
        "status": {
            "code": "error" * has_failed,
            "message": error not in ("true", "false") and error,
        },
    }
