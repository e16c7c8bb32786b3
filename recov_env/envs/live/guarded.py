"""Guards between an agent and the faults of its live episode."""

import asyncio
import dataclasses
import time
from typing import Any

from recov_env.core.classifier import Classifier
from recov_env.core.classifier.failures import FailureReader
from recov_env.core.tools.functions import disguised, is_async
from recov_env.core.tools.tool import Function, Tool, helpers_of, name_of, spec_of
from recov_env.envs.live import wrapping
from recov_env.envs.live.tracker import Tracker
from recov_env.guard.driving import GuardClock
from recov_env.guard.guard import Guard

_ANY_DATE = 1e9  # seconds since 1970


class EpisodeClock(GuardClock):
    """A guard's clock: the episode's while an injected fault lasts, and else real time."""

    def __init__(self, tracker: Tracker, tool: Tool) -> None:
        super().__init__(self._sleep)
        self._tracker, self._name, self._really_slept = tracker, tool.name, 0.0
        self._really_sleep = asyncio.sleep if is_async(tool.function) else time.sleep

    def _sleep(self, seconds: float) -> object:
        if any(incident.tool.name == self._name for incident in self._tracker.active):
            self._tracker.sleep(seconds)
            return None
        self._really_slept += seconds if self._tracker.settings.clock == "virtual" else 0
        return self._really_sleep(seconds)

    def monotonic(self) -> float:
        return self._tracker.elapsed + self._really_slept

    def wall(self) -> float:
        return _ANY_DATE + self.monotonic()


def guarded(tool: Tool, tracker: Tracker) -> Function:
    """The tool behind a guard with the run's noise and costs, and a journal for the episode."""
    roles = {"function": tool.function, **dict(helpers_of(tool))}
    faulty: dict[str, Any] = {role: _faulty(each, tracker) for role, each in roles.items()}
    problem = tracker.settings.problem(tool.name, spec_of(tool))
    reader, clock = FailureReader(Classifier(), tool.atomic), EpisodeClock(tracker, tool)
    return Guard(dataclasses.replace(tool, **faulty), problem, reader, clock=clock).as_function()


def _faulty(original: Function, tracker: Tracker) -> Function:
    """The function with faults injected. A guard's calls to it take no turn's time."""
    name = name_of(original)

    def function(*args: Any, **kwargs: Any) -> Any:
        return wrapping.call(tracker, name, args, kwargs, tracker.next_turn(takes_time=False))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        turn = tracker.next_turn(takes_time=False)
        return await wrapping.call_async(tracker, name, args, kwargs, turn)

    return disguised(coroutine if is_async(original) else function, original)
