"""Putting a log's calls in order, on disk: tool by tool, request by request, and then by time.

With no ids, the call after a failure on a quiet tool is its retry. A busy tool's calls overlap or
keep coming regardless, and to take them for retries would hide all of an outage but one call.
"""

import itertools
import tempfile
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import duckdb
import numpy as np

from recov_env.core.fault_kinds import Event

_SETTINGS: dict[str, Any] = {"memory_limit": "64MB", "threads": 1}
_WRITTEN, _FETCHED = 32_768, 1024  # rows at a time

_FEWEST = 50  # gaps after a success, to know a tool's pace
_GAPS_IN_WINDOW = 20  # at least, on a busy tool
_PAUSE = 2.0  # times the usual gap, from which a caller has waited for a failure's sake
_SWEPT = 10_000  # calls between looks for requests that were given up
_LEAST_NEW = 0.1  # the share of calls after a failure that must be new, or all count as retries

# The tool, the request, the time, the event and the Retry-After. A request is false if unknown.
Call = tuple[Hashable, Hashable, float, int, float | None]

_SCHEMA_DRIFT = Event.SCHEMA_DRIFT.value

COLUMNS: dict[str, type] = {
    **{"tool": np.int32, "time": float, "ended": float, "event": np.int8, "retry_after": float},
    "attempt": float,
    **dict.fromkeys(("request", "caller", "arguments", "span", "parent"), np.int64),
}


class Numbering(dict[Hashable, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Hashable) -> int:
        return self.setdefault(key, len(self))


class Table:
    """The table `calls`. A missing float is None on its way in, and on its way out."""

    def __init__(self, database: duckdb.DuckDBPyConnection, types: Mapping[str, type]) -> None:
        self._database, self._types = database, types
        self._waiting: dict[str, list[Any]] = {name: [] for name in types}
        self._write("CREATE TABLE calls AS")

    def fill(self, batches: Iterable[Iterable[Iterable[Any]]]) -> None:
        """Appends batches, each of which has the values of every column."""
        for batch in batches:
            for waiting, values in zip(self._waiting.values(), batch, strict=True):
                waiting += values
            if len(waiting) >= _WRITTEN:
                self._write("INSERT INTO calls")
        self._write("INSERT INTO calls")

    def _write(self, statement: str) -> None:
        arrays: dict[str, Any] = {
            name: np.array(self._waiting[name], kind) for name, kind in self._types.items()
        }
        self._database.register("batch", arrays).execute(f"{statement} FROM batch")
        self._waiting = {name: [] for name in self._types}

    def run(self, statement: str) -> Any:
        """Runs a statement, and gives its first row or None."""
        return self._database.execute(statement).fetchone()

    def rows(self, query: str) -> Iterator[Any]:
        """Streams a query's rows, until the next statement."""
        found = self._database.execute(query)
        return itertools.chain.from_iterable(iter(lambda: found.fetchmany(_FETCHED), []))


@contextmanager
def table_of(**types: type) -> Iterator[Table]:
    with tempfile.TemporaryDirectory(prefix="recov-fit-") as folder:
        try:
            with closing(duckdb.connect(config=_SETTINGS | {"temp_directory": folder})) as database:
                database.execute("SET enable_progress_bar = false")
                yield Table(database, types)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            cause = str(error).partition("\n")[0]
            raise OSError(f"cannot sort the log in the temporary folder: {cause}") from None


class Logged(NamedTuple):
    """One call to a tool."""

    began: float
    event: int  # 0 for a success
    retry_after: float | None
    ended: float  # as `began`, where the log does not say
    caller: int
    attempt: float | None  # its number within its request, where the log says


def _traffic_by_tool(table: Table, window: float) -> dict[int, tuple[bool, float]]:
    """Whether a tool's calls overlap or have several callers, and its `_new_share`."""
    rows = table.rows(
        f"""SELECT tool, bool_or(is_apart), count(*) FILTER (NOT failed),
            count(near) FILTER (NOT failed), avg(near) FILTER (NOT failed),
            count(near) FILTER (failed), avg(near) FILTER (failed)
        FROM (
            SELECT tool, lag(tool) OVER () AS last_tool, lag(event) OVER () > 0 AS failed,
                time < lag(ended) OVER () OR caller != lag(caller) OVER () AS is_apart,
                time - lag(time) OVER () AS gap, if(gap <= {window:f}, gap, NULL) AS near
            FROM ordered
        ) WHERE tool = last_tool GROUP BY tool"""
    )
    return {tool: (overlaps, _new_share(_Gaps(*gaps), window)) for tool, overlaps, *gaps in rows}


class _Gaps(NamedTuple):
    """The times from each call of a tool to the next. Near ones are within the window."""

    after_success: int
    near_after_success: int
    pace: float | None  # the mean of those
    near_after_failure: int
    failing_pace: float | None


def _new_share(gaps: _Gaps, window: float) -> float:
    """The share of the calls after a failure that would have come anyway.

    It is 0 unless the tool is busy. Retries add to the usual pace, and never slow it.
    """
    if gaps.near_after_success < _FEWEST or gaps.failing_pace is None or not gaps.pace:
        return 0.0
    share, is_steady = (
        gaps.failing_pace / gaps.pace,
        gaps.near_after_success > 0.9 * gaps.after_success,
    )
    if not (is_steady and gaps.pace * _GAPS_IN_WINDOW <= window and _LEAST_NEW <= share <= _PAUSE):
        return 0.0
    # Gaps vary as much as their mean, so a few failures cannot show that the pace has risen.
    return 1.0 if share > 1 - 2 / gaps.near_after_failure**0.5 else share


def requests(calls: Iterable[Logged], window: float, new_share: float) -> Iterator[list[Logged]]:
    """One tool's calls, as each request's attempts. None retries a call that is still running."""
    # By the caller and the number of the attempt to come, the oldest first.
    failing: dict[tuple[int, float | None], deque[list[Logged]]] = defaultdict(deque)
    owed = 0.0  # new calls, so that their share comes out right with no random draw
    for count, call in enumerate(calls, 1):
        own = call.caller, call.attempt
        for key in [*failing] if count % _SWEPT == 0 else [own] * (own in failing):
            while failing[key] and call.began - failing[key][0][-1].began > window:
                yield failing[key].popleft()
            if not failing[key]:
                del failing[key]
        attempts = _first_ended(failing[own], call.began) if own in failing else []
        if attempts and (owed := owed + new_share) >= 1:
            yield attempts
            attempts, owed = [], owed - 1
        attempts.append(call)
        if call.event > 0:
            following = None if call.attempt is None else call.attempt + 1
            failing[call.caller, following].append(attempts)
        else:
            yield attempts
    yield from (attempts for waiting in failing.values() for attempts in waiting)


def _first_ended(waiting: deque[list[Logged]], now: float) -> list[Logged]:
    """Takes out the first waiting request whose last attempt has ended. Empty if none has."""
    for place, attempts in enumerate(waiting):
        if attempts[-1].ended <= now:
            del waiting[place]
            return attempts
    return []


@dataclass
class Order:
    """What ties a log's retries together."""

    has_requests: bool = False  # whether request ids do
    has_attempts: bool = False  # whether, failing those, the log numbers each request's calls
    has_runs: bool = False  # whether those ids name an agent's runs, each of many requests
    busy_tools: int = 0  # whose calls keep their pace through failures, and have no ids


def drop_repeated_spans(table: Table) -> int:
    """Deletes and counts the spans that overlapping exports, or a second tracer, have repeated."""
    if not table.run("SELECT 1 FROM calls WHERE span != 0 LIMIT 1"):
        return 0
    (wrappers,) = table.run(
        """DELETE FROM calls USING calls AS nested WHERE calls.span != 0
        AND calls.span = nested.parent AND calls.request = nested.request
        AND calls.tool = nested.tool"""
    )
    (copies,) = table.run(
        """DELETE FROM calls USING (
            SELECT span, request, tool, time, max(rowid) AS last FROM calls WHERE span != 0
            GROUP BY ALL HAVING count(*) > 1
        ) AS copied WHERE calls.span = copied.span AND calls.request = copied.request
        AND calls.tool = copied.tool AND calls.time = copied.time AND calls.rowid < copied.last"""
    )
    return int(wrappers + copies)


def in_order(table: Table, order: Order, window: float) -> Iterator[Call]:
    """The calls by tool, request and time. Ids that are new for each attempt are ignored."""
    repeated = "SELECT 1 FROM calls WHERE request != 0 GROUP BY tool, request HAVING count(*) > 1"
    order.has_requests = order.has_runs or bool(table.run(f"{repeated} LIMIT 1"))
    steps = "SELECT sign(time - lag(time) OVER ()) AS step FROM calls"
    (is_newest_first,) = table.run(f"SELECT sum(step) < 0 FROM ({steps})")
    as_written = "rowid DESC" if is_newest_first else "rowid"
    if not order.has_requests:
        (order.has_attempts,) = table.run("SELECT count(attempt) = count(*) FROM calls")
        table.run(f"CREATE TABLE ordered AS FROM calls ORDER BY tool, time, {as_written}")
        return _by_time(table, order, window)
    fields = "tool, request, time, event, retry_after" + ", ended, arguments" * order.has_runs
    ties = f"request != 0 AND event = 0, {as_written}"  # a request's success comes last
    calls = table.rows(f"SELECT {fields} FROM calls ORDER BY tool, request, time, {ties}")
    return _by_run(calls) if order.has_runs else calls


def _by_time(table: Table, order: Order, window: float) -> Iterator[Call]:
    """The calls in order, where no id ties them. An overlapping or busy tool's requests get ids."""
    traffic = {} if order.has_attempts else _traffic_by_tool(table, window)
    attempt = "attempt" if order.has_attempts else "NULL"
    calls = table.rows(
        f"SELECT tool, 0, time, event, retry_after, ended, caller, {attempt} FROM ordered"
    )
    for tool, own in itertools.groupby(calls, itemgetter(0)):
        overlaps, new_share = traffic.get(tool, (order.has_attempts, 0.0))
        order.busy_tools += new_share > 0
        if not (new_share or overlaps):
            yield from map(itemgetter(slice(5)), own)
            continue
        logged = (Logged(*call[2:]) for call in own)
        for number, attempts in enumerate(requests(logged, window, new_share), 1):
            yield from ((tool, number, *call[:3]) for call in attempts)


def _by_run(calls: Iterable[Any]) -> Iterator[Call]:
    numbers = itertools.count(1)
    for (tool, run), own in itertools.groupby(calls, itemgetter(0, 1)):
        for attempts in _by_request_id(own):
            request = run and next(numbers)
            for call in attempts:
                yield tool, request, call[2], call[3], call[4]


def _by_request_id(calls: Iterable[Any]) -> Iterator[list[Any]]:
    """Splits a run's calls to one tool. A retry follows a failed call, with its arguments.

    Only a rejection of the arguments is retried with others.
    """
    failing: list[list[Any]] = []
    for call in calls:
        _, _, began, event, _, _, arguments = call
        attempts = []
        for place, each in enumerate(failing):
            _, _, _, fault, _, ended, same = each[-1]
            if ended <= began and (same == arguments or fault == _SCHEMA_DRIFT):
                attempts = failing.pop(place)
                break
        attempts.append(call)
        if event > 0:
            failing.append(attempts)
        else:
            yield attempts
    yield from failing
