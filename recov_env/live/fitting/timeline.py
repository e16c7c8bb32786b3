"""Outages that strike every request to a tool, so that any call tells whether one is over."""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from operator import itemgetter

import numpy as np

from recov_env.live.fitting import disk
from recov_env.live.fitting.brackets import share
from recov_env.live.fitting.tally import Bracket, Outages

# The tool, the time, whether it was down, and whether it was a first call.
Sighting = tuple[Hashable, float, bool, bool]

_BATCH = 1024
_MOST_STRAYS = 0.1  # of the runs of failures, the share that may begin with a retry


def outages_by_time(
    sightings: Iterable[Sighting], wait_seconds: float, window: float
) -> Iterator[tuple[Hashable, Outages]]:
    """For each tool that had any. The sightings are sorted on disk."""
    numbers, rest = disk.Numbering(), iter(sightings)
    batches = (
        zip(*each, strict=True) for each in iter(lambda: [*itertools.islice(rest, _BATCH)], [])
    )
    with disk.table_of(tool=np.int32, time=float, is_down=bool, is_first=bool) as table:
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
    """A run of failures is one outage. Going back in time, its end is known before its calls."""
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
