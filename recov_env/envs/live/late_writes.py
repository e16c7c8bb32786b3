"""Running the writes that were in flight, in the agent's own thread or event loop.

Their results are lost, as the agent has long had an error for them.
"""

import asyncio
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from recov_env._util.loops import running_loop
from recov_env.envs.live import event_loop
from recov_env.envs.live.incident import LateWrite
from recov_env.envs.live.tracker import Tracker

# A tool may call other wrapped tools, which must not wait for it.
_is_inside = ContextVar("is_inside_late_write", default=False)


def settle(tracker: Tracker, writes: Sequence[LateWrite]) -> None:
    for late in () if _is_inside.get() else writes:
        if tracker.take(late):
            with _settling(tracker, late):
                result = late.context.run(_start, tracker, late)
                if inspect.isawaitable(result):
                    event_loop.complete_on(late.loop, result)
        elif not running_loop():  # a loop that is blocked might never finish it
            late.done.result()


async def settle_async(tracker: Tracker, writes: Sequence[LateWrite]) -> None:
    """The caller may be cancelled, and the write is not."""
    for late in () if _is_inside.get() else writes:
        if tracker.take(late):
            await asyncio.shield(asyncio.create_task(_run(tracker, late), context=late.context))
        else:
            await asyncio.shield(asyncio.wrap_future(late.done))


async def _run(tracker: Tracker, late: LateWrite) -> None:
    with _settling(tracker, late):
        if inspect.isawaitable(result := _start(tracker, late)):
            await result


def _start(tracker: Tracker, late: LateWrite) -> Any:
    _is_inside.set(True)
    return tracker.toolbox.functions[late.call.name](*late.call.args, **late.call.kwargs)


@contextmanager
def _settling(tracker: Tracker, late: LateWrite) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        tracker.settled(late, error)
        if not isinstance(error, Exception):
            raise
    else:
        tracker.settled(late)
