"""Telling first calls from the retries of one incident, and what the retries show of its length.

Rates come from first calls alone. Whether a call is a first one depends only on the calls before
it, so however the client retries, leaving its retries out biases nothing.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np

from recov_env.core.fault_kinds import Event
from recov_env.logs.fitting.lengths import MOST_REPEATS, Bracket, Outages, Tally, share
from recov_env.logs.fitting.ordering import Call, Numbering, table_of

# The tool, the time, whether it was down, and whether it was a first call.
Sighting = tuple[Hashable, float, bool, bool]

_BATCH = 1024
_MOST_STRAYS = 0.1  # of the runs of failures, the share that may begin with a retry

_OK, _OUTAGE, _RATE_LIMIT = Event.OK.value, Event.OUTAGE.value, Event.RATE_LIMIT.value
_PASSING = {Event.GLITCH.value, Event.TIMEOUT.value}
_NO_ANSWER = {*_PASSING, Event.OPAQUE.value}  # these do not show that another fault is over


def _outages_by_time(
    sightings: Iterable[Sighting], wait_seconds: float, window: float
) -> Iterator[tuple[Hashable, Outages]]:
    """The outages of each tool that had any. The sightings are sorted on disk."""
    numbers, rest = Numbering(), iter(sightings)
    batches = (
        zip(*each, strict=True) for each in iter(lambda: [*itertools.islice(rest, _BATCH)], [])
    )
    with table_of(tool=np.int32, time=float, is_down=bool, is_first=bool) as table:
        table.fill((map(numbers.__getitem__, tools), *others) for tools, *others in batches)
        firsts = dict(table.rows("SELECT tool, count_if(is_first) FROM calls GROUP BY tool"))
        # Of the calls that worked, only one beside a failure tells when an outage began or ended.
        table.run("CREATE TABLE ordered AS FROM calls ORDER BY tool, time DESC, is_down, is_first")
        rows = table.rows(
            "FROM ordered QUALIFY is_down OR lag(is_down) OVER () OR lead(is_down) OVER ()"
        )
        found = {
            number: _outages(own, firsts[number], wait_seconds, window)
            for number, own in itertools.groupby(rows, itemgetter(0))
        }
        yield from ((tool, found[number]) for tool, number in numbers.items() if number in found)


def _outages(
    backwards: Iterable[Sighting], first_calls: int, wait_seconds: float, window: float
) -> Outages:
    """One tool's outages, each a run of failures. It goes back in time, so ends are known first."""
    outages = Outages()
    after_failure = Counter[int]()  # first calls, by whether they failed
    struck = runs = strays = size = squares = 0
    last_failure = over = later = math.inf
    later_down = later_first = 0
    for _, now, is_down, is_first in backwards:
        is_near = later - now <= window
        if is_down and not (is_near and later_down):
            last_failure, over = now, later if is_near else math.inf
            runs, size = runs + 1, 0
        if is_down and is_first:
            failing = last_failure - now if last_failure > now else None
            outages.add(Bracket(failing, over - now), wait_seconds)
            squares, size, struck = squares + 2 * size + 1, size + 1, struck + 1
        if is_down and is_near and later_first:
            after_failure[later_down] += 1
        strays += not is_down and later_down and not later_first
        later, later_down, later_first = now, is_down, is_first
    if struck and after_failure.total():
        # Shared outages make a new request fail after another's did, and let no success through.
        usually = struck / first_calls
        then, (at_least, _) = share(after_failure[True], after_failure.total())
        is_contagious = at_least > usually and then > (1 + usually) / 2
        outages.are_shared = is_contagious and strays <= _MOST_STRAYS * runs
        outages.together = squares / struck if at_least > usually else 1
    return outages


@dataclass
class Counts:
    """What a log shows of each tool: how its first calls ended, and how long faults lasted."""

    wait_seconds: float
    first_calls: defaultdict[Any, Counter[int]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    tallies: defaultdict[Any, Tally] = field(default_factory=lambda: defaultdict(Tally))
    retries: int = 0
    unordered: int = 0  # calls with no request, at the time of one that ended otherwise

    def name_tools(self, names: Sequence[Hashable]) -> None:
        """Keys the counts by the tools' names, in the place of their numbers."""
        self.first_calls = defaultdict(Counter, {names[n]: v for n, v in self.first_calls.items()})
        self.tallies = defaultdict(Tally, {names[n]: v for n, v in self.tallies.items()})


@dataclass(slots=True)
class _Incident:
    """A first call that failed, and the retries until one shows that its fault is over."""

    tool: Hashable
    began: float
    event: int
    retry_after: float | None
    bracket: Bracket = field(default_factory=Bracket)
    repeats: int = 0
    is_over: bool = False

    def retried(self, now: float, event: int) -> None:
        if self.is_over:
            return
        if event == self.event or (self.event in _PASSING and event in _NO_ANSWER):
            self.bracket, self.repeats = Bracket(now - self.began), self.repeats + 1
        elif event not in _NO_ANSWER:
            self.bracket, self.is_over = Bracket(self.bracket.failing, now - self.began), True

    def add_to(self, counts: Counts) -> None:
        was_retried = self.is_over or self.repeats
        if self.event == _OUTAGE:
            counts.tallies[self.tool].outages.add(self.bracket, counts.wait_seconds)
        elif self.event == _RATE_LIMIT and self.retry_after is not None:
            counts.tallies[self.tool].add_hint(self.retry_after, counts.wait_seconds)
        elif self.event == _RATE_LIMIT and was_retried:
            counts.tallies[self.tool].unhinted[self.bracket.rounded()] += 1
        elif self.event in _PASSING and was_retried:
            least = min(self.repeats, MOST_REPEATS)
            counts.tallies[self.tool].repeats[least, least if self.is_over else MOST_REPEATS] += 1


def count_incidents(calls: Iterable[Call], wait_seconds: float, window: float) -> Counts:
    """Counts first calls and retries. A retry follows a failure, in its request or `window`."""
    counts = Counts(wait_seconds)
    for tool, outages in _outages_by_time(_counting(calls, counts, window), wait_seconds, window):
        tally = counts.tallies[tool]
        tally.outages.together = outages.together
        if outages.are_shared:
            tally.outages = outages
    return counts


def _counting(calls: Iterable[Call], counts: Counts, window: float) -> Iterator[Sighting]:
    """Counts request by request. With no ids, that already follows each tool through time."""
    last: Call = (None, None, 0.0, _OK, None)
    incident: _Incident | None = None
    for call in calls:
        tool, request, now, event, retry_after = call
        is_retry = request == last[1] and tool == last[0]
        if is_retry and not request:
            counts.unordered += now == last[2] and event != last[3]
            is_retry = now - last[2] <= window and last[3] > _OK  # an unclassified call is no fault
        is_retry, last = is_retry and incident is not None and last[3] != _OK, call
        if incident and is_retry:
            counts.retries += event >= _OK
            incident.retried(now, event)
        else:
            counts.first_calls[tool][event] += 1
            if incident:
                incident.add_to(counts)
            incident = None if event == _OK else _Incident(tool, now, event, retry_after)
        if request and event not in _NO_ANSWER:
            yield tool, now, event == _OUTAGE, not is_retry
    if incident:
        incident.add_to(counts)
