"""Carrying out a guarded call's steps, in a thread or in an event loop, within the time it has.

The guard's logic does no I/O. It is a generator that yields what it needs done, and is sent the
result or thrown the exception. So one copy serves sync and async tools alike.
"""

import asyncio
import inspect
import time
import weakref
from collections.abc import Awaitable, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

from recov_env.core.incidents.costs import SECOND, Costs, nanoseconds
from recov_env.core.tools.functions import running_loop
from recov_env.guard.forks import RANDOM, renew_after_fork

SleepFn = Callable[[float], object]
_Result = TypeVar("_Result")

_WRITES_IN_A_TURN = 8

_LEAST_JITTER = 0.02  # of a tick, so that rounding never moves a step into another tick


class Invoke(NamedTuple):
    """One of the user's functions, which may give something to await."""

    function: Callable[[], Any]
    may_be_async: bool  # even if it was not declared so, as behind a plain decorator


class Sleep(NamedTuple):
    seconds: float
    is_real: bool = False  # it waits for another call, so no `sleep=` can stand in for it


class Block(NamedTuple):
    """Work that would stall an event loop. There, each lane's runs in order in one thread."""

    work: Callable[[], Any]
    lane: str | None  # None if it is quick after all


Steps = Generator[Invoke | Sleep | Block, Any, _Result]


class GuardClock:
    """Real time, and whatever a user's `sleep` has skipped."""

    def __init__(self, sleep: SleepFn | None = None) -> None:
        self.sleep, self._skipped = sleep, 0.0

    def monotonic(self) -> float:
        return time.monotonic() + self._skipped

    def wall(self) -> float:
        return time.time() + self._skipped

    def slept(self, seconds: float, really: float) -> None:
        if self.sleep:
            self._skipped += max(0.0, seconds - really)


class _Lanes:
    def __init__(self) -> None:
        self.after_fork()

    def after_fork(self) -> None:
        self._threads: dict[str, ThreadPoolExecutor] = {}

    def __getitem__(self, lane: str) -> ThreadPoolExecutor:
        if lane not in self._threads:
            self._threads.setdefault(lane, ThreadPoolExecutor(1, "recov-guard"))
        return self._threads[lane]


_lanes = renew_after_fork(_Lanes())
_turns = weakref.WeakValueDictionary[int, asyncio.Semaphore]()  # by loop, while any call holds it


def drive(steps: Steps[_Result], clock: GuardClock, last: Block) -> Any:
    """Gives the result, or something to await if the tool turns out to. `last` always runs."""
    send, outcome, is_handed_on = steps.send, None, False
    try:
        while True:
            try:
                step = send(outcome)
            except StopIteration as end:
                return end.value
            try:
                send, outcome = steps.send, _start(step, clock, time.sleep)
            except Exception as error:
                send, outcome = steps.throw, error
            if inspect.isawaitable(outcome):
                if not (isinstance(step, Invoke) and step.may_be_async):
                    raise TypeError("a helper of the tool is async, so the tool must be too")
                rest, is_handed_on = drive_async(steps, clock, last, outcome), True
                weakref.finalize(rest, _finish, last)  # in case it is never awaited
                return rest
    finally:
        if not is_handed_on:
            steps.close()
            last.work()


async def drive_async(
    steps: Steps[_Result], clock: GuardClock, last: Block, started: Awaitable[Any] | None = None
) -> Any:
    send: Callable[[Any], Invoke | Sleep | Block] = steps.send
    outcome: Any = started
    try:
        with closing(steps):
            if last.lane and started is None:
                await _take_turn()
            while True:
                try:
                    if send == steps.send and inspect.isawaitable(outcome):
                        outcome = await outcome
                except Exception as error:
                    send, outcome = steps.throw, error
                try:
                    step = send(outcome)
                except StopIteration as end:
                    return end.value
                try:
                    send, outcome = steps.send, _start_async(step, clock)
                except Exception as error:
                    send, outcome = steps.throw, error
    finally:
        _finish(last)


async def _take_turn() -> None:
    """Spreads a burst of writes over several turns of the loop."""
    if loop := running_loop():
        async with _turns.setdefault(id(loop), asyncio.Semaphore(_WRITES_IN_A_TURN)):
            await asyncio.sleep(0)


def _finish(last: Block) -> None:
    """Starts the last step, unawaited, since a cancellation would hide a write that is done."""
    try:
        _lanes[last.lane].submit(last.work) if last.lane else last.work()
    except RuntimeError:  # the interpreter is exiting
        last.work()


def _start_async(step: Invoke | Sleep | Block, clock: GuardClock) -> Any:
    if isinstance(step, Block) and step.lane and running_loop():
        return asyncio.wrap_future(_lanes[step.lane].submit(step.work))
    return _start(step, clock, asyncio.sleep)


def _start(step: Invoke | Sleep | Block, clock: GuardClock, really_sleep: SleepFn) -> Any:
    if isinstance(step, Sleep):
        return (really_sleep if step.is_real else clock.sleep or really_sleep)(step.seconds)
    return step.function() if isinstance(step, Invoke) else step.work()


class Timer:
    """A call's time since its first error. Lengths are in seconds unless they say ticks."""

    def __init__(self, costs: Costs, clock: GuardClock) -> None:
        self.tick = 0  # as planned, which jitter does not change
        self.slept = 0.0  # time that has surely passed, whatever `sleep=` does
        self.is_running = False
        self._costs, self._clock = costs, clock
        self._in_calls = 0  # nanoseconds

    @property
    def elapsed(self) -> float:
        """The seconds used. Calls count in whole ticks, so quick ones never shorten a wait."""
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
        """The seconds to a random moment of that tick, or to just before the deadline."""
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
