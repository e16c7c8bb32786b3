"""Finding the spans and transcripts in a file, however it wraps them."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from recov_env._util.columns import Columns, is_json
from recov_env._util.files import Complaint, read_values
from recov_env.tasks.traces import containers
from recov_env.tasks.traces.calls import first_of
from recov_env.tasks.traces.fields import lists_in
from recov_env.tasks.traces.messages import transcript
from recov_env.tasks.traces.sessions import Sessions, message_on
from recov_env.tasks.traces.spans import jaeger, langfuse, langsmith, otel, zipkin
from recov_env.tasks.traces.spans.span import Given, Span
from recov_env.tasks.traces.verdicts import MARKS

MALFORMED = (AttributeError, LookupError, RecursionError, TypeError)

_SNIFFED = 50  # values from the top of a file
_CHILDREN = ("child_runs", "observations")
_OF_OTHERS = {"trace", "operationName", "timestamp", "run_type", "type", "messages", "spans"}
_CSV_FIELDS = """id run_id metadata name type run_type span_kind trace_id parent_id parent_run_id
    parent_observation_id start_time end_time level status status_code status_message error
    input inputs output outputs context.trace_id context.span_id attributes.tool.name
    attributes.input.value attributes.output.value"""
_CSV = Columns(
    {name: [name] for name in (*_CSV_FIELDS.split(), *MARKS)},
    required=[["type", "run_type", "span_kind"], ["name"], ["start_time"]],
)


class SpanFormat(Protocol):
    TOOL_SPANS: str  # what marks one, for a message

    def recognises(self, record: dict[str, Any]) -> bool: ...
    def span(self, record: dict[str, Any]) -> Span: ...
    def given(self, record: dict[str, Any]) -> Given: ...


_SPAN_FORMATS: tuple[SpanFormat, ...] = (langsmith, langfuse, jaeger, zipkin, otel)


class Record(NamedTuple):
    where: str
    fields: Any
    format: SpanFormat | None = None  # of a span
    is_transcript: bool = False


def values_in(path: Path, broken: Complaint) -> Iterator[tuple[str, Any]] | None:
    """The JSON values of a file, or the spans of a CSV file. None for any other CSV."""
    if (values := containers.values_in(path, broken)) is not None:
        return values
    if is_json(path):
        return read_values(path, broken)
    with suppress(ValueError):
        if any(_format_of(row) for _, row in itertools.islice(_csv_rows(path, len), _SNIFFED)):
            return _csv_rows(path, broken)
    return None


def _csv_rows(path: Path, broken: Complaint) -> Iterator[tuple[str, Any]]:
    for row in _CSV.rows(path, broken):
        cells = zip(_CSV.names, row.cells, strict=True)
        fields = {name: cell.strip() or None for name, cell in cells if cell is not None}
        yield f"{path}, {row.place}", fields


def sniffed(path: Path, broken: Complaint) -> tuple[bool, Iterator[tuple[str, Any]] | None]:
    """Whether the file has traces and not a plain log's rows, and what `values_in` gives."""
    if (values := values_in(path, broken)) is None:
        return False, None
    head = []
    for value in itertools.islice(values, _SNIFFED):
        head.append(value)
        if any(map(_is_trace, itertools.islice(_unwrapped(*value), _SNIFFED))):
            return True, itertools.chain(head, values)
    return False, itertools.chain(head, values)


def _is_trace(record: Record) -> bool:
    fields = record.fields
    if not isinstance(fields, dict) or first_of(fields, ("tool", "tool_name")) is not None:
        return False
    if record.format:
        return _format_of(fields) is not None
    return record.is_transcript or message_on(fields) is not None


def records_in(path: Path, values: Iterable[tuple[str, Any]]) -> Iterator[Record]:
    """Messages that stand alone come last, as one transcript for each session that they name."""
    sessions = Sessions()
    for where, value in values:
        if type(value) is dict and _OF_OTHERS.isdisjoint(value) and otel.resembles(value):
            yield Record(where, value, otel)  # the commonest case, which `_unwrapped` tries last
            continue
        for record in _unwrapped(where, value):
            if record.format or record.is_transcript or not sessions.take(record.fields):
                yield record
    yield from (Record(str(path), each, is_transcript=True) for each in sessions.transcripts())


def _format_of(record: dict[str, Any]) -> SpanFormat | None:
    with suppress(*MALFORMED, ValueError):
        return next((each for each in _SPAN_FORMATS if each.recognises(record)), None)
    return None


def _unwrapped(where: str, value: Any) -> Iterator[Record]:
    if isinstance(value, list):
        if transcript.is_messages(value):
            yield Record(where, {"messages": value}, is_transcript=True)
        else:
            for number, item in enumerate(value, 1):
                yield from _unwrapped(f"{where}, item {number}", item)
    elif not isinstance(value, dict):
        yield Record(where, value)
    elif "trace" in value and (trace := langfuse.as_one_trace(value)) is not value:
        yield from _unwrapped(where, trace)
    elif (is_jaegers := jaeger.recognises(value)) or zipkin.recognises(value):
        yield Record(where, value, jaeger if is_jaegers else zipkin)
    elif (is_run := langsmith.recognises(value)) or langfuse.recognises(value):
        yield Record(where, value, langsmith if is_run else langfuse)
        children = first_of(value, _CHILDREN)
        for child in children if isinstance(children, list) else ():
            if isinstance(child, dict):  # Langfuse may list only their ids
                yield from _unwrapped(where, child)
    elif otel.resembles(value) and "messages" not in value and "spans" not in value:
        yield Record(where, value, otel)
    elif message_on(value):
        yield Record(where, value)
    else:
        yield from _contents(where, value)


def _contents(where: str, value: dict[str, Any]) -> Iterator[Record]:
    if transcript.holder_of(value) is not None:
        yield Record(where, value, is_transcript=True)
        return
    is_wrapper = False
    for path, items in lists_in(value):
        inner = _unwrapped(f"{where}, {path}", items)
        head = list(itertools.islice(inner, _SNIFFED))
        if any(record.format or record.is_transcript for record in head):
            is_wrapper = True
            yield from itertools.chain(head, inner)
    if not is_wrapper:
        yield Record(where, value)
