"""Guards between an agent and the faults of its live episode."""

import asyncio
import dataclasses
import time
from typing import Any

from recov_env.core.calls.tool import Function, Tool, helpers_of, means_of, name_of
from recov_env.core.classifier import Classifier
from recov_env.envs.live.tracker import Tracker
from recov_env.live import wrapping
from recov_env.live.guarding.guard import Guard


def guarded(tool: Tool, tracker: Tracker) -> Function:
    """The guard knows the run's noise and terms."""
    really_sleep = asyncio.sleep if wrapping.is_async(tool.function) else time.sleep

    def sleep(seconds: float) -> object:
        """An injected fault passes on the episode's clock, but a real server needs real time."""
        if not any(incident.tool.name == tool.name for incident in tracker.active):
            return really_sleep(seconds)
        tracker.sleep(seconds)
        return None

    roles = {"function": tool.function, **dict(helpers_of(tool))}
    faulty: dict[str, Any] = {role: _faulty(each, tracker) for role, each in roles.items()}
    problem = tracker.settings.problem(tool.name, means_of(tool))
    inner = dataclasses.replace(tool, **faulty)
    return Guard(inner, problem, Classifier.of(None), sleep).as_function()


def _faulty(original: Function, tracker: Tracker) -> Function:
    """A guard's calls take none of the time that the agent's turns do."""
    name = name_of(original)

    def function(*args: Any, **kwargs: Any) -> Any:
        return wrapping.call(tracker, name, args, kwargs, tracker.next_turn(takes_time=False))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        turn = tracker.next_turn(takes_time=False)
        return await wrapping.call_async(tracker, name, args, kwargs, turn)

    return wrapping.disguised(coroutine if wrapping.is_async(original) else function, original)
