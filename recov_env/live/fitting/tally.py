"""What a log shows of how long faults last, in counters that do not grow with the log."""

import functools
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from recov_env.core.mdp.world import FOR_EVER

AT_ONCE, LONGEST = 0.1, 3600  # seconds; no length outside these is told from them
MOST_REPEATS = 2

_SLACK = 0.02  # of a WAIT, for rounded times


class Bracket(NamedTuple):
    """When a fault ended, in seconds from its first error."""

    failing: float | None = None  # it still held then
    over: float = math.inf  # and was over by then

    def rounded(self) -> tuple[float, float]:
        return 0 if self.failing is None else _rounded(self.failing), _rounded(self.over)

    def in_waits(self, wait_seconds: float) -> tuple[int, int]:
        """The least and the most WAITs that it could have needed."""
        least = 0 if self.failing is None else math.floor(self.failing / wait_seconds + _SLACK) + 1
        most = math.floor(min(self.over / wait_seconds + _SLACK, FOR_EVER))
        return min(least, most), most


@functools.lru_cache(maxsize=4096)
def _rounded(seconds: float) -> float:
    return seconds if math.isinf(seconds) else float(f"{min(max(seconds, AT_ONCE), LONGEST):.2g}")


@dataclass
class Outages:
    """Only those of which a later call told something."""

    seconds: Counter[tuple[float, float]] = field(default_factory=Counter)
    waits: Counter[tuple[int, int]] = field(default_factory=Counter)
    are_shared: bool = False  # whether one outage strikes every request to the tool
    together: float = 1  # how many first calls met the same outage, on average over those calls

    def add(self, bracket: Bracket, wait_seconds: float) -> None:
        if bracket != Bracket():
            self.seconds[bracket.rounded()] += 1
        if (waits := bracket.in_waits(wait_seconds)) != (0, FOR_EVER):
            self.waits[waits] += 1


@dataclass
class Tally:
    """Of one tool, or of several."""

    outages: Outages = field(default_factory=Outages)
    hints: Counter[float] = field(default_factory=Counter)  # Retry-Afters, by seconds
    hints_in_waits: Counter[int] = field(default_factory=Counter)
    unhinted: Counter[tuple[float, float]] = field(default_factory=Counter)  # other rate limits
    repeats: Counter[tuple[int, int]] = field(default_factory=Counter)  # by the least and most

    def add_hint(self, seconds: float, wait_seconds: float) -> None:
        seconds = min(max(seconds, 0), 24 * LONGEST)
        self.hints[float(f"{seconds:.3g}") if seconds >= AT_ONCE else 0] += 1
        self.hints_in_waits[max(1, math.ceil(min(seconds / wait_seconds - _SLACK, FOR_EVER)))] += 1


def pooled(tallies: list[Tally]) -> Tally:
    every = Tally()
    for tally in tallies:
        every.outages.seconds.update(tally.outages.seconds)
        every.outages.waits.update(tally.outages.waits)
        every.hints.update(tally.hints)
        every.hints_in_waits.update(tally.hints_in_waits)
        every.unhinted.update(tally.unhinted)
        every.repeats.update(tally.repeats)
    if total := every.outages.seconds.total():
        outages = [tally.outages for tally in tallies]
        every.outages.together = sum(o.together * o.seconds.total() for o in outages) / total
    return every
