"""Jaeger's spans, as its page and its query API give them."""

from typing import Any

from recov_env.logs.reading.spans import otel
from recov_env.logs.reading.spans.span import Given, Span

TOOL_SPANS = otel.TOOL_SPANS


def recognises(record: dict[str, Any]) -> bool:
    return "operationName" in record and "spanID" in record and "startTime" in record


def span(record: dict[str, Any]) -> Span:
    return otel.span(_as_otel(record))


def given(record: dict[str, Any]) -> Given:
    return otel.given(_as_otel(record))


def _as_otel(record: dict[str, Any]) -> dict[str, Any]:
    """The span in OpenTelemetry's form. Jaeger's times are in microseconds."""
    tags, logs = (
        _by_key(record.get("tags")),
        [_by_key(e["fields"]) for e in record.get("logs") or ()],
    )
    has_failed = str(tags.get("error")).lower() == "true" or tags.get("otel.status_code") == "ERROR"
    logged = (each.get("error") or each.get("message") for each in logs if _is_error(each))
    parents = (each["spanID"] for each in record.get("references") or ())
    return {
        "name": record["operationName"],
        "kind": tags.get("span.kind"),
        "trace_id": record.get("traceID"),
        "span_id": record["spanID"],
        "parent_id": next(parents, record.get("parentSpanID")),
        "start_time": float(record["startTime"]) / 1e6,
        "end_time": (float(record["startTime"]) + float(record.get("duration") or 0)) / 1e6,
        "attributes": tags,
        "status": {
            "code": "error" * has_failed,
            "message": tags.get("otel.status_description") or next(logged, None),
        },
        "events": [{"name": each.get("event"), "attributes": each} for each in logs],
    }


def _is_error(log: dict[str, Any]) -> bool:
    return "error" in (log.get("event"), log.get("level")) or "error" in log


def _by_key(pairs: Any) -> dict[str, Any]:
    return {pair["key"]: pair.get("value") for pair in pairs or ()}
