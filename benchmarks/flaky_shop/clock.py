"""Simulated time, in which blocking calls overlap as they would in threads."""

import heapq
import itertools
import queue
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import patch

from recov_env.guard.forks import RANDOM

EPOCH = 1_800_000_000

Task = Callable[[], object]
Sleeper = queue.SimpleQueue[bool]  # it is told whether it has been killed


class Killed(BaseException):
    """Raised in every call that is under way when its process dies."""


class Clock:
    """Only one thread runs at a time, in the order of simulated time, so a run is repeatable."""

    def __init__(self) -> None:
        self.now = 0.0
        self._due: list[tuple[float, int, Task | Sleeper]] = []
        self._order = itertools.count()
        self._killed: set[Sleeper] = set()
        self._ending = queue.SimpleQueue[BaseException | None]()

    def at(self, when: float, task: Task | Sleeper) -> None:
        heapq.heappush(self._due, (when, next(self._order), task))

    def sleep(self, seconds: float) -> None:
        if not self._due or self.now + seconds < self._due[0][0]:
            self.now += seconds
            return
        self.at(self.now + seconds, sleeper := Sleeper())
        threading.Thread(target=self._work, daemon=True).start()
        if sleeper.get():
            raise Killed

    def kill_sleepers(self) -> None:
        due, self._due = sorted(self._due), []
        for when, order, task in due:
            if not callable(task):
                when = self.now
                self._killed.add(task)
            heapq.heappush(self._due, (when, order, task))

    def run(self) -> None:
        """Until nothing is due."""
        with self._in_force():
            threading.Thread(target=self._work, daemon=True).start()
            if error := self._ending.get():
                raise error

    def _work(self) -> None:
        """Runs tasks until it is the turn of a sleeper, whose thread then carries on with them."""
        try:
            while self._due:
                self.now, _, task = heapq.heappop(self._due)
                if not callable(task):
                    task.put(task in self._killed)
                    return
                task()
        except BaseException as error:
            self._ending.put(error)
        else:
            self._ending.put(None)

    @contextmanager
    def _in_force(self) -> Iterator[None]:
        """Every library sleeps on this clock and reads it, and its jitter is seeded."""
        random.seed(0)
        dates = SimpleNamespace(now=lambda _: datetime.fromtimestamp(EPOCH + self.now, UTC))
        with (
            patch("time.sleep", self.sleep),
            patch("time.monotonic", lambda: self.now),
            patch("time.time", lambda: EPOCH + self.now),
            patch("pybreaker.datetime", dates),
            patch.object(RANDOM, "random", random.Random(0).random),
        ):
            yield
