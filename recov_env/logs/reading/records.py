"""Opening a log in any format, and finding its spans and transcripts, however it wraps them."""

import datetime
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

from recov_env._util import parsing
from recov_env._util.columns import Columns, is_json
from recov_env._util.errors import require
from recov_env._util.files import MAX_RECORD, Complaint, read_lines, read_values
from recov_env.logs.reading import transcripts
from recov_env.logs.reading.calls import first_of
from recov_env.logs.reading.sessions import Sessions, message_on
from recov_env.logs.reading.spans import jaeger, langfuse, langsmith, otel, zipkin
from recov_env.logs.reading.spans.span import Given, Span
from recov_env.logs.reading.values import lists_in
from recov_env.logs.reading.verdicts import MARKS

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


if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile  # Inspect compresses with Zstandard

_Values = Iterator[tuple[str, Any]]  # each after where it stands

_SNIFFED_LINES = 20  # lines
# The common and combined formats of Apache and nginx, perhaps after a virtual host.
_ACCESS = re.compile(
    r'(?:\S+ )??(?P<client>\S+) \S+ \S+ \[(?P<timestamp>\d[^]]+)\] "(?P<method>[A-Z]+) '
    r'(?P<path>\S+)[^"]*" (?P<status>\d{3})\b'
)


def _contained_values(path: Path, broken: Complaint) -> _Values | None:
    """The records of a Parquet file, an Inspect log or an access log. None for any other file."""
    if (suffix := path.suffix.lower()) == ".parquet":
        return _parquet_rows(path)
    if suffix == ".eval":
        return _inspect_samples(path)
    is_access_log = any(map(_ACCESS.match, itertools.islice(read_lines(path), _SNIFFED_LINES)))
    return _requests(path, broken) if is_access_log else None


def _requests(path: Path, broken: Complaint) -> _Values:
    for number, line in enumerate(read_lines(path), 1):
        if found := _ACCESS.match(line):
            yield f"{path}, line {number}", found.groupdict()
        elif line.strip():
            broken(f"{path}, line {number}: not a request in an access log's format")


def _parquet_rows(path: Path) -> _Values:
    require("parquet", "pyarrow")
    import pyarrow.parquet

    # A partitioned table keeps some columns in its folders' names, as in tool=refund/.
    folders = (unquote(name).partition("=") for name in path.parent.parts)
    shared = {column: value for column, is_one, value in folders if is_one}
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(4096) for row in batch.to_pylist())
            yield from ((f"{path}, row {n}", shared | _plain(row)) for n, row in enumerate(rows, 1))
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"cannot read {path} as Parquet: {error}") from None


def _plain(value: Any) -> Any:
    """A Parquet value as JSON would hold it. Parquet gives a map as a list of pairs."""
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        value = dict(value)
    if isinstance(value, dict):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return None if value != value else value  # pandas writes NaN for a missing number


def _inspect_samples(path: Path) -> _Values:
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is in the archive twice, and the later one counts.
            for name, member in {each.filename: each for each in archive.infolist()}.items():
                if member.file_size > MAX_RECORD:
                    raise ValueError(f"{name} is over the limit of {MAX_RECORD:,} bytes")
                if name.startswith("samples/") and name.endswith(".json"):
                    yield from parsing.json_values(archive.read(member).decode(), path / name, 1)
    except Exception as error:  # each decompressor has an error of its own
        raise ValueError(f"cannot read {path} as a log of Inspect's: {error}") from None


class SpanFormat(Protocol):
    TOOL_SPANS: str  # what marks one, for a message

    def recognises(self, record: dict[str, Any]) -> bool: ...
    def span(self, record: dict[str, Any]) -> Span: ...
    def given(self, record: dict[str, Any]) -> Given: ...


_SPAN_FORMATS: tuple[SpanFormat, ...] = (langsmith, langfuse, jaeger, zipkin, otel)


class TraceRecord(NamedTuple):
    where: str
    fields: Any
    format: SpanFormat | None = None  # of a span
    is_transcript: bool = False


def values_in(path: Path, broken: Complaint) -> Iterator[tuple[str, Any]] | None:
    """The JSON values of a file, or the spans of a CSV file. None for any other CSV."""
    if (values := _contained_values(path, broken)) is not None:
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


def _is_trace(record: TraceRecord) -> bool:
    fields = record.fields
    if not isinstance(fields, dict) or first_of(fields, ("tool", "tool_name")) is not None:
        return False
    if record.format:
        return _format_of(fields) is not None
    return record.is_transcript or message_on(fields) is not None


def records_in(path: Path, values: Iterable[tuple[str, Any]]) -> Iterator[TraceRecord]:
    """A file's spans and transcripts. Lone messages come last, as a transcript for each session."""
    sessions = Sessions()
    for where, value in values:
        if type(value) is dict and _OF_OTHERS.isdisjoint(value) and otel.resembles(value):
            yield TraceRecord(
                where, value, otel
            )  # the commonest case, which `_unwrapped` tries last
            continue
        for record in _unwrapped(where, value):
            if record.format or record.is_transcript or not sessions.take(record.fields):
                yield record
    yield from (TraceRecord(str(path), each, is_transcript=True) for each in sessions.transcripts())


def _format_of(record: dict[str, Any]) -> SpanFormat | None:
    with suppress(*MALFORMED, ValueError):
        return next((each for each in _SPAN_FORMATS if each.recognises(record)), None)
    return None


def _unwrapped(where: str, value: Any) -> Iterator[TraceRecord]:
    if isinstance(value, list):
        if transcripts.is_messages(value):
            yield TraceRecord(where, {"messages": value}, is_transcript=True)
        else:
            for number, item in enumerate(value, 1):
                yield from _unwrapped(f"{where}, item {number}", item)
    elif not isinstance(value, dict):
        yield TraceRecord(where, value)
    elif "trace" in value and (trace := langfuse.as_one_trace(value)) is not value:
        yield from _unwrapped(where, trace)
    elif (is_jaegers := jaeger.recognises(value)) or zipkin.recognises(value):
        yield TraceRecord(where, value, jaeger if is_jaegers else zipkin)
    elif (is_run := langsmith.recognises(value)) or langfuse.recognises(value):
        yield TraceRecord(where, value, langsmith if is_run else langfuse)
        children = first_of(value, _CHILDREN)
        for child in children if isinstance(children, list) else ():
            if isinstance(child, dict):  # Langfuse may list only their ids
                yield from _unwrapped(where, child)
    elif otel.resembles(value) and "messages" not in value and "spans" not in value:
        yield TraceRecord(where, value, otel)
    elif message_on(value):
        yield TraceRecord(where, value)
    else:
        yield from _contents(where, value)


def _contents(where: str, value: dict[str, Any]) -> Iterator[TraceRecord]:
    if transcripts.holder_of(value) is not None:
        yield TraceRecord(where, value, is_transcript=True)
        return
    is_wrapper = False
    for path, items in lists_in(value):
        inner = _unwrapped(f"{where}, {path}", items)
        head = list(itertools.islice(inner, _SNIFFED))
        if any(record.format or record.is_transcript for record in head):
            is_wrapper = True
            yield from itertools.chain(head, inner)
    if not is_wrapper:
        yield TraceRecord(where, value)
