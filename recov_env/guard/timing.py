"""The time that one guarded call has, and its waits."""

import time
from collections.abc import Iterator

from recov_env.core.incidents.costs import SECOND, Costs, nanoseconds
from recov_env.guard.driving import GuardClock, Sleep, Steps
from recov_env.guard.forks import RANDOM

_LEAST_JITTER = 0.02  # of a tick, so that rounding never moves a step into another tick


class Timer:
    """It starts at the call's first error. Lengths are in seconds unless they say ticks."""

    def __init__(self, costs: Costs, clock: GuardClock) -> None:
        self.tick = 0  # as planned, which jitter does not change
        self.slept = 0.0  # time that has surely passed, whatever `sleep=` does
        self.is_running = False
        self._costs, self._clock = costs, clock
        self._in_calls = 0  # nanoseconds

    @property
    def elapsed(self) -> float:
        """Calls count in whole ticks only, so that quick ones never shorten a wait by a hair."""
        tick = nanoseconds(self._costs.tick)
        return self.slept + self._in_calls // tick * tick / SECOND

    @property
    def left(self) -> float:
        return round(self._costs.deadline - self.elapsed, 9)

    @property
    def ticks_left(self) -> int:
        return self._costs.ticks - self.tick

    @property
    def whole_ticks_left(self) -> int:
        return nanoseconds(self.left) // nanoseconds(self._costs.tick)

    def spend(self, seconds: float) -> None:
        self._in_calls += nanoseconds(seconds) if self.is_running else 0
        self._catch_up()

    def length_until(self, tick: int, at_least: float = 0) -> float:
        """Of a wait that ends at a random moment of that tick, or just before the deadline."""
        costs, jitter = self._costs, RANDOM.uniform(_LEAST_JITTER, 1 - _LEAST_JITTER)
        end = (tick + jitter if tick < costs.ticks else costs.ticks - jitter) * costs.tick
        least = at_least + min(jitter * costs.tick / 10, max(0, self.left - at_least))
        return max(end - self.elapsed, least if at_least > 0 else 0)

    def sleep(self, seconds: float, until_tick: int = 0) -> Steps[None]:
        if seconds > 0:
            started = time.monotonic()
            yield Sleep(seconds)
            really = time.monotonic() - started
            self._clock.slept(seconds, really)
            self.slept += seconds
            self.spend(max(0.0, really - seconds))
        self.tick = max(self.tick, until_tick)

    def _catch_up(self) -> None:
        self.tick = max(self.tick, nanoseconds(self.elapsed) // nanoseconds(self._costs.tick))


def pauses(longest: float) -> Iterator[Sleep]:
    """Real waits between looks at another call, which grow, for that many seconds in all."""
    seconds, until = 0.002, time.monotonic() + longest
    while time.monotonic() < until:
        yield Sleep(seconds * RANDOM.uniform(0.5, 1), is_real=True)
        seconds = min(1.5 * seconds, 0.25)
