"""A plain log, with a row for each call, as CSV or JSON."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from recov_env._util.columns import BATCH, Columns
from recov_env._util.errors import one_of
from recov_env._util.files import Complaint
from recov_env.core.classifier.statuses import read_status
from recov_env.logs.reading.calls import CallBatch
from recov_env.logs.reading.rows import TIME_OF_DAY, VERBS, ReadSummary, calls_of
from recov_env.logs.reading.times import is_moment
from recov_env.logs.reading.values import dotted, lists_in

_Samples = Mapping[str, Sequence[Any]]  # by column: its first values that are not blank

_REQUEST_LINE = re.compile(r"[A-Z]+ \S+ HTTP/")

_USUAL_NAMES = {
    "time": "time timestamp ts datetime start_time started_at created_at called_at event_time "
    "time_utc start_utc epoch time_ms timestamp_ms msec time_iso8601 time_local asctime date",
    "date": "date day",
    "end": "end_time ended_at finished_at completed_at",
    "elapsed": "elapsed",
    "tool": "tool tool_name function function_name endpoint operation api label method name",
    "method": "method request_method http_method verb",
    "path": "path route url uri url_path request_path request_uri request",
    "command": "command cmd",
    "status": "status_code http_status http_status_code response_code status code outcome result "
    "response_status downstream_status elb_status_code",
    "exit_code": "exit_code exit_status return_code rc",
    "error": "error error_text error_message error_msg err exception exception_message exc_info "
    "traceback error_type",
    "failed": "failed is_error",
    "success": "success ok succeeded",
    "level": "level levelname severity",
    "message": "message status_message status_description response_message stderr msg event",
    "exception_type": "exception_type error_type error_class",
    "request": "request_id request req_id correlation_id idempotency_key trace_id call_id "
    "x_request_id",
    "attempt": "attempt attempt_number attempt_no attempt_num",
    "caller": "caller thread_name thread thread_id client client_ip remote_addr",
    "retry_after": "retry_after retry_after_s retry_after_seconds retry_after_sec",
    "metric": "metric_name metric",
}
_COLUMNS = Columns(
    {column: names.split() for column, names in _USUAL_NAMES.items()},
    required=[
        ["time"],
        ["tool", "path", "command"],
        ["status", "exit_code", "error", "message", "failed", "success"],
    ],
    advice="--column FIELD=NAME names yours",
)
_ERROR = list(_USUAL_NAMES).index("error")
_OUTCOMES = ("status", "exit_code", "error", "failed", "success")
# What a call was given and gave back is the tool's own data, whatever its fields are named.
_PAYLOAD = re.compile(r"(^|\.)(arg|argument|kwarg|param|parameter|input|output|body|payload)s?\.")
_SAMPLED = 200  # rows, by whose values the columns are chosen


def _share(holds: Callable[[Any], object]) -> Callable[[Sequence[Any]], bool]:
    return lambda values: 2 * sum(map(bool, map(holds, values))) > len(values)


_are_request_lines = _share(lambda value: _REQUEST_LINE.match(str(value)))

# Whether a column's values are of the kind that each field needs.
_FITS: dict[str, Callable[[Sequence[Any]], bool]] = {
    "time": _share(lambda value: is_moment(value) or TIME_OF_DAY.match(str(value))),
    "status": _share(lambda value: read_status(str(value))),
    "tool": _share(lambda value: value not in VERBS and not str(value).isdigit()),
    # One id for a whole log is that of a session or a host.
    "request": lambda values: (
        (len(values) < 20 or len(set(map(str, values))) > 1) and not _are_request_lines(values)
    ),
}
_WORTH_A_NOTE = "time", "status", "tool"


def unfit(candidates: Mapping[str, Sequence[str]], sample: _Samples) -> dict[str, list[str]]:
    """By field, the columns to pass over. The last that could serve a needed field is kept."""
    found = {}
    for field, fits in _FITS.items():
        names = candidates.get(field, ())
        poor = [name for name in names if not (sample.get(name) and fits(sample[name]))]
        if len(poor) < len(names) or field == "request":
            found[field] = [name for name in poor if field != "request" or sample.get(name)]
    paths = (name for name in candidates.get("path", ()) if name.lower() == "request")
    return found | {"path": [name for name in paths if not _are_request_lines(sample[name])]}


def doubts(candidates: Mapping[str, Sequence[str]], sample: _Samples) -> list[str]:
    """A note for each field that another column, with other values, could serve as well."""
    notes = []
    for field in _WORTH_A_NOTE:
        fitting = [
            n for n in candidates.get(field, ()) if sample.get(n) and _FITS[field](sample[n])
        ]
        others = [name for name in fitting[1:] if sample[name] != sample[fitting[0]]]
        if others and others[0].lower() != "date":
            notes.append(
                f"{field} was read from {fitting[0]!r}, though {others[0]!r} could serve too; "
                f"--column {field}=NAME chooses"
            )
    return notes


def columns_with(chosen: Mapping[str, str]) -> Columns:
    for column in chosen:
        one_of("a column", column, _COLUMNS.names)
    return _COLUMNS.choosing(chosen)


def _by_values(
    columns: Columns, rows: Sequence[Mapping[str, Any]], reading: ReadSummary
) -> Columns:
    """The columns, less the names under which these rows hold values of another kind."""
    sample: dict[str, list[Any]] = {name: [] for row in rows for name in row}
    for row in rows:
        for name, value in row.items():
            if isinstance(value, str | int | float) and str(value).strip():
                sample[name].append(value)
    own = {name for name, usual in columns.names.items() if usual != _COLUMNS.names[name]}
    found = {k: names for k, names in columns.candidates(list(sample)).items() if k not in own}
    reading.notes += doubts(found, sample)
    return columns.without(unfit(found, sample))


def _note_columns(columns: Columns, found: Iterable[str | None], reading: ReadSummary) -> None:
    for column, name in zip(columns.names, found, strict=True):
        if name is not None:
            reading.columns.setdefault(column, name)


def csv_calls(
    path: Path, columns: Columns, broken: Complaint, reading: ReadSummary
) -> Iterator[CallBatch]:
    header = columns.header_of(path)
    usual = dict.fromkeys(itertools.chain(*columns.candidates(header).values()))
    every = Columns({**columns.names, **{f" {name}": [name] for name in usual}}, columns.required)
    first = (row.cells[-len(usual) :] for row in itertools.islice(every.rows(path, len), _SAMPLED))
    columns = _by_values(columns, [dict(zip(usual, each, strict=True)) for each in first], reading)
    _note_columns(columns, (n if n is None else header[n] for n in columns.places(header)), reading)
    for lines, cells, _ in columns.batches(path, broken):
        yield from calls_of(lines, _by_field(columns, cells), reading)


def json_calls(
    path: Path,
    values: Iterator[tuple[str, Any]],
    columns: Columns,
    broken: Complaint,
    reading: ReadSummary,
) -> Iterator[CallBatch]:
    @functools.lru_cache(maxsize=1024)
    def paths_of(paths: tuple[str, ...], objects: tuple[str, ...]) -> list[str | None]:
        return find_paths(columns, paths, objects)

    def records(where: str, value: Any) -> Iterator[_Fields]:
        if isinstance(value, list):
            for number, item in enumerate(value, 1):
                yield from records(f"{where}, item {number}", item)
        elif not isinstance(value, dict):
            broken(f"{where}: not a JSON object")
        elif _are_columns(value):
            numbers = next(iter(value.values()))
            yield from records(where, [{k: v[n] for k, v in value.items()} for n in numbers])
        else:
            own = _fields_of(where, value)
            lists = [v for _, v in lists_in(value)] if columns.lacking(paths_of(*own.shape)) else []
            # A call that lacks only an outcome has worked, whatever lists it holds.
            if (inner := max(lists, key=len, default=None)) and (
                not is_call(own) or is_call(_fields_of(where, inner[0]))
            ):
                yield from records(where, inner)
            else:
                yield own

    def is_call(fields: _Fields) -> bool:
        return all(_OUTCOMES[0] in group for group in columns.lacking(paths_of(*fields.shape)))

    rest = (record for where, value in values for record in records(where, value))
    first = list(itertools.islice(rest, _SAMPLED))
    columns = _by_values(columns, [record.values for record in first], reading)
    paths_of.cache_clear()
    shapes: set[object] = set()
    seen: dict[str, None] = {}
    prefix, every = f"{path}, ", itertools.chain(first, rest)
    while batch := list(itertools.islice(every, BATCH)):
        rows = []
        for _, fields, shape in batch:
            found = paths_of(*shape)
            if len(shapes) < _SAMPLED and shape not in shapes:
                shapes.add(shape)
                seen.update(dict.fromkeys(name for name in shape[0] if name not in shape[1]))
                _note_columns(columns, found, reading)
            rows.append(cells := list(map(fields.get, found)))  # type: ignore[arg-type]
            if found[_ERROR] and cells[_ERROR] is None:
                cells[_ERROR] = ""  # as in CSV, since a null error says that there was none
        if len(batch) < BATCH:  # the last, so a small file of another kind gives no calls first
            _check_columns(path, columns, list(seen), reading)
        places = [record.where.removeprefix(prefix) for record in batch]
        cells_by_field = _by_field(columns, map(_flat, zip(*rows, strict=True)))
        yield from calls_of(places, cells_by_field, reading)
    _check_columns(path, columns, list(seen), reading)


def _check_columns(path: Path, columns: Columns, seen: Sequence[str], reading: ReadSummary) -> None:
    has_all = not columns.lacking([reading.columns.get(name) for name in columns.names])
    if seen and not has_all and columns.lacking(columns.places(seen)):
        raise ValueError(f"{columns.no_header(path, seen)}. Nor is it spans or transcripts")


def _by_field(columns: Columns, cells: Iterable[Sequence[Any] | None]) -> dict[str, Sequence[Any]]:
    return {name: each for name, each in zip(columns.names, cells, strict=True) if each}


def _are_columns(record: dict[str, Any]) -> bool:
    """Whether a record is a table as pandas writes one: each column an object, by row number."""
    first = next(iter(record.values()), None)
    if not (isinstance(first, dict) and first and all(map(str.isdecimal, first))):
        return False
    return all(isinstance(each, dict) and each.keys() == first.keys() for each in record.values())


def _flat(cells: Sequence[Any]) -> Sequence[Any] | None:
    """A column of JSON values, with each list and object as its text."""
    if (kinds := set(map(type, cells))).isdisjoint((list, dict)):
        return None if kinds == {type(None)} else cells
    return [str(cell or "") if isinstance(cell, list | dict) else cell for cell in cells]


class _Fields(NamedTuple):
    """A JSON record, flattened."""

    where: str
    values: dict[str, Any]  # by path
    shape: tuple[tuple[str, ...], tuple[str, ...]]  # all the paths, and those of objects


def _fields_of(where: str, record: Any) -> _Fields:
    if not isinstance(record, dict):
        return _Fields(where, {}, ((), ()))
    if dict not in map(type, record.values()):
        return _Fields(where, record, (tuple(record), ()))
    fields = dict(dotted(record))
    return _Fields(
        where, fields, (tuple(fields), tuple(k for k in fields if type(fields[k]) is dict))
    )


def find_paths(columns: Columns, paths: Sequence[str], objects: Sequence[str]) -> list[str | None]:
    """Each column's field: at the top, or else by its whole path, or else by how that ends."""
    plain = [path for path in paths if path not in objects]
    own = [path for path in plain if not _PAYLOAD.search(path)]
    endings = [(path.split(".", cut)[-1], path) for cut in (1, 2, 3) for path in own if "." in path]
    errors = [path for path in objects if path in ("error", "exception")]
    top = _matches(columns, {path: path for path in (*plain, *errors) if "." not in path})
    whole = _matches(columns, {path: path for path in plain})
    by_ending = _matches(columns, {n: path for n, path in endings[::-1] if _is_telling(n, path)})
    if not whole.keys().isdisjoint(_OUTCOMES):  # so a nested one is of something else
        by_ending = {name: path for name, path in by_ending.items() if name not in _OUTCOMES}
    return list(map((by_ending | whole | top).get, columns.names))


def _matches(columns: Columns, paths: Mapping[str, str]) -> dict[str, str]:
    """The path of each column that one of the names stands for."""
    names = list(paths)
    places = zip(columns.names, columns.places(names), strict=True)
    return {column: paths[names[place]] for column, place in places if place is not None}


def _is_telling(name: str, path: str) -> bool:
    """Whether a path's ending can name a column. Anything may have a "name" or a "code"."""
    return name not in ("name", "code") or path.endswith(("error.code", "response.code"))
