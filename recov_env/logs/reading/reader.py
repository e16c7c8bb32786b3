"""A file's tool calls one by one, for `recov fit`, or its runs, for `recov import`."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

from recov_env._util.columns import BATCH, Columns
from recov_env._util.errors import brief
from recov_env._util.files import Complaint
from recov_env.logs.reading import table, transcripts
from recov_env.logs.reading.calls import CallBatch, LoggedCall, LoggedRun, plain_texts
from recov_env.logs.reading.records import MALFORMED, TraceRecord, records_in, sniffed, values_in
from recov_env.logs.reading.rows import ReadSummary
from recov_env.logs.reading.spans import otel
from recov_env.logs.reading.spans.span import Span
from recov_env.logs.reading.spans.trace import Trace
from recov_env.logs.reading.values import dotted

EXPECTED = (
    "a transcript (OpenAI, Anthropic, LangChain, Inspect, ShareGPT or tau2 messages) "
    "or a span (OpenTelemetry, Jaeger, Zipkin, LangSmith or Langfuse)"
)
_NO_TEXTS = (
    "no tool span has a result or an error's text, so an error that a tool returned is not seen, "
    "and one that it raised has no known cause; export those fields too"
)
_FIELDS = attrgetter("tool", "start", "end", "request", "arguments")
_SPAN_FIELDS = {"time": "start", "tool": "tool", "status": "status", "error": "error"} | {
    name: name for name in ("message", "exception_type", "request", "retry_after")
}


_Logged = tuple[str, LoggedCall, Span | None]  # first the place, such as "line 7"


def read_calls(
    path: Path, chosen: Mapping[str, str], broken: Complaint, reading: ReadSummary | None = None
) -> Iterator[CallBatch]:
    """Streams a file's calls in batches, and tells `reading` how the file was read.

    `chosen` has the user's names for columns, which may be paths with dots.
    """
    columns, reading = table.columns_with(chosen), reading or ReadSummary()
    is_trace, values = sniffed(path, broken)
    if values is None:
        return table.csv_calls(path, columns, broken, reading)
    if is_trace:
        return _batches(_traced_calls(path, records_in(path, values), chosen, broken, reading))
    return table.json_calls(path, values, columns, broken, reading)


def _batches(logged: Iterable[_Logged]) -> Iterator[CallBatch]:
    for (is_timed, are_spans), alike in itertools.groupby(logged, _kind):
        while batch := list(itertools.islice(alike, BATCH)):
            places, calls, spans = zip(*batch, strict=True)
            tools, starts, ends, runs, arguments = zip(*map(_FIELDS, calls), strict=True)
            requests = plain_texts(runs)
            parents = plain_texts([span.parent or "" for span in spans]) if are_spans else ()
            yield CallBatch(
                *(places, plain_texts(tools), starts, ends),
                outcomes=list(map(LoggedCall.outcome, calls)),
                requests=requests,
                arguments=list(map(str, arguments)),
                spans=plain_texts([span.id for span in spans]) if are_spans else (),
                parents=parents,
                are_timed=is_timed,
                are_of_runs=not are_spans or any(map(all, zip(parents, requests, strict=True))),
            )


def _kind(logged: _Logged) -> tuple[bool, bool]:
    return logged[1].is_timed, logged[2] is not None


def _traced_calls(
    path: Path,
    records: Iterable[TraceRecord],
    chosen: Mapping[str, str],
    broken: Complaint,
    reading: ReadSummary,
) -> Iterator[_Logged]:
    unseen, has_calls, tells_outcomes, marks, kinds = dict(chosen), False, False, set(), set()
    prefix, has_texts = f"{path}, ", False
    for number, record in enumerate(records):
        place = record.where.removeprefix(prefix)
        try:
            if record.format:
                marks.add(record.format.TOOL_SPANS)
                span = record.format.span(record.fields)
                span.call.request = span.trace
                found: Sequence[str] = ()
                if chosen:
                    found = _apply(chosen, record, span.call)
                    unseen = {
                        column: name for column, name in unseen.items() if column not in found
                    }
                kinds.add(span.kind)
                if "tool" in found if "tool" in chosen else span.is_tool:
                    has_calls, tells_outcomes = True, tells_outcomes or span.tells_outcome
                    has_texts = has_texts or _has_texts(span.call)
                    yield place, span.call, span
            else:
                for call in _transcript(record).calls:
                    has_calls, tells_outcomes, call.request = True, True, f"{path} {number}"
                    yield place, call, None
        except ValueError as problem:
            if record.format:
                has_calls = tells_outcomes = True  # the complaint has the cause
            broken(f"{record.where}: {problem}")
        except MALFORMED:
            broken(f"{record.where}: not {EXPECTED}")
    if unseen:
        raise ValueError(f"--column: no span in {path} has {brief(next(iter(unseen.values())))}")
    if has_calls and not (tells_outcomes or chosen.keys() & {"status", "error"}):
        raise ValueError(
            f"{path} says nothing of failures: no tool span has a status, an error or outputs. "
            "Export those fields too"
        )
    reading.notes += [_NO_TEXTS] * bool(marks and has_calls and not has_texts)
    if marks and not has_calls:
        yield from _requests(path, kinds, marks, reading)


def _has_texts(call: LoggedCall) -> bool:
    return call.result is not None or bool(call.error or call.message or call.status)


def _requests(
    path: Path, kinds: set[str], marks: set[str], reading: ReadSummary
) -> Iterator[_Logged]:
    """Calls for a trace with no tool span: the requests that a service made, or else got."""
    if not (kind := next((each for each in ("client", "server") if each in kinds), None)):
        raise ValueError(
            f"{path} has spans, but no tool span: none has {' or '.join(sorted(marks))}; "
            "name the field that has your tools' names, as in --column tool=attributes.my_tool"
        )
    reading.notes.append(f"no span is a tool's, so each {kind} span of a request counts as a call")
    for record in records_in(path, values_in(path, len) or ()):  # all complaints have been made
        with suppress(ValueError, *MALFORMED):
            if record.format and (span := record.format.span(record.fields)).kind == kind:
                span.call.request = span.trace
                yield record.where.removeprefix(f"{path}, "), span.call, span


def _apply(chosen: Mapping[str, str], record: TraceRecord, call: LoggedCall) -> list[str]:
    """Sets the fields that the user has named, and gives those that the span has."""
    fields = dict(dotted(otel.with_plain_attributes(record.fields)))
    present = tuple(path for path, value in fields.items() if value is not None)
    found = []
    for column, name in chosen.items():
        if column in _SPAN_FIELDS and (path := _path_named(name, present)):
            setattr(call, _SPAN_FIELDS[column], fields[path])
            found.append(column)
    return found


@functools.lru_cache(maxsize=1024)
def _path_named(name: str, paths: tuple[str, ...]) -> str | None:
    return table.find_paths(Columns({name: [name]}, []), paths, ())[0]


def _transcript(record: TraceRecord) -> LoggedRun:
    if not record.is_transcript:
        keys = ", ".join(record.fields) if isinstance(record.fields, dict) else record.fields
        raise ValueError(f"not {EXPECTED}; it has {brief(keys)}")
    return transcripts.run_of(record.fields)


def read_runs(
    files: Iterable[Path], broken: Complaint
) -> Iterator[tuple[str, Callable[[], LoggedRun]]]:
    """Where each run is, and a function that reads it or raises. A trace may span several files."""
    traces: dict[str, tuple[str, Trace]] = {}
    for file in files:
        try:
            number = 0
            for number, record in enumerate(records_in(file, _values(file, broken)), 1):
                if record.format:
                    _add_span(record, traces, broken)
                else:
                    yield record.where, functools.partial(_named, record, f"{file.stem}-{number}")
            if not number:
                raise ValueError("it has no transcript")
        except ValueError as problem:
            broken(f"{file}: {str(problem).removeprefix(f'{file}: ')}")
    for name, (where, trace) in traces.items():
        yield f"{where}, trace {name}", functools.partial(trace.run, name)


def _values(file: Path, broken: Complaint) -> Iterator[tuple[str, Any]]:
    if (values := values_in(file, broken)) is None:
        raise ValueError(f"not JSON or CSV with {EXPECTED}")
    return values


def _named(record: TraceRecord, name: str) -> LoggedRun:
    run = _transcript(record)
    return run._replace(id=run.id or name)


def _add_span(record: TraceRecord, traces: dict[str, tuple[str, Trace]], broken: Complaint) -> None:
    assert record.format
    trace = None
    try:
        span = record.format.span(record.fields)
        if not span.trace:
            raise ValueError("the span has no trace id to tie it to a run")
        _, trace = traces.setdefault(str(span.trace).removeprefix("0x"), (record.where, Trace()))
        trace.add(span, record.format.given(record.fields))
    except (ValueError, *MALFORMED) as error:
        problem = f"{record.where}: {error if isinstance(error, ValueError) else 'a broken span'}"
        if trace:
            trace.problem = problem
        else:
            broken(problem)
