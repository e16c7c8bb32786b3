"""Telling retries from other calls in a log that has no ids to tie them together.

On a quiet tool, the call after a failure is its retry. On a busy one, calls overlap or keep coming
whatever became of the last, and to take them for retries would hide all of an outage but one call.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from recov_env.live.fitting.disk import Table

_FEWEST = 50  # gaps after a success, to know a tool's pace
_GAPS_IN_WINDOW = 20  # at least, on a busy tool
_PAUSE = 2.0  # times the usual gap, from which a caller has waited for a failure's sake
_SWEPT = 10_000  # calls between looks for requests that were given up
_LEAST_NEW = 0.1  # the share of calls after a failure that must be new, or all count as retries


class Logged(NamedTuple):
    """One call to a tool."""

    began: float
    event: int  # 0 for a success
    retry_after: float | None
    ended: float  # as `began`, where the log does not say
    caller: int
    attempt: float | None  # its number within its request, where the log says


def traffic_by_tool(table: Table, window: float) -> dict[int, tuple[bool, float]]:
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
    """Of the calls that follow a failure, the share that would have come anyway.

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
    """Takes it out of those that wait. It is empty if all are still running."""
    for place, attempts in enumerate(waiting):
        if attempts[-1].ended <= now:
            del waiting[place]
            return attempts
    return []
