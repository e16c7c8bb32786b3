"""Putting a log's calls in order: tool by tool, request by request, and then by time."""

import itertools
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from recov_env.core.fault_kinds import Event
from recov_env.live.fitting import pace
from recov_env.live.fitting.disk import Table

# The tool, the request, the time, the event and the Retry-After. A request is false if unknown.
Call = tuple[Hashable, Hashable, float, int, float | None]

_SCHEMA_DRIFT = Event.SCHEMA_DRIFT.value

COLUMNS: dict[str, type] = {
    **{"tool": np.int32, "time": float, "ended": float, "event": np.int8, "retry_after": float},
    "attempt": float,
    **dict.fromkeys(("request", "caller", "arguments", "span", "parent"), np.int64),
}


@dataclass
class Order:
    """What ties a log's retries together."""

    has_requests: bool = False  # whether request ids do
    has_attempts: bool = False  # whether, failing those, the log numbers each request's calls
    has_runs: bool = False  # whether those ids name an agent's runs, each of many requests
    busy_tools: int = 0  # whose calls keep their pace through failures, and have no ids


def drop_repeated_spans(table: Table) -> int:
    """Exports overlap, and two tracers may record one call, the one span around the other."""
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
    """Ids that are new for each attempt tie nothing together, so they are ignored."""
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
    """A tool with one call after another keeps blank ids. Any other's requests get numbers."""
    traffic = {} if order.has_attempts else pace.traffic_by_tool(table, window)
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
        logged = (pace.Logged(*call[2:]) for call in own)
        for number, attempts in enumerate(pace.requests(logged, window, new_share), 1):
            yield from ((tool, number, *call[:3]) for call in attempts)


def _by_run(calls: Iterable[Any]) -> Iterator[Call]:
    numbers = itertools.count(1)
    for (tool, run), own in itertools.groupby(calls, itemgetter(0, 1)):
        for attempts in _requests(own):
            request = run and next(numbers)
            for call in attempts:
                yield tool, request, call[2], call[3], call[4]


def _requests(calls: Iterable[Any]) -> Iterator[list[Any]]:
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
