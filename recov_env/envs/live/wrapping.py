"""A user's function with faults in front of it, and the running of its late writes.

The wrapper looks just like the function. A late write's result is lost, as the agent has long had
an error for it.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from recov_env.core.tools.arguments import Arguments
from recov_env.core.tools.functions import disguised, is_async, running_loop
from recov_env.core.tools.tool import Function
from recov_env.envs.live import event_loop
from recov_env.envs.live.incident import LateWrite
from recov_env.envs.live.tracker import Disposition, Tracker
from recov_env.faults import ToolError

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
    """Runs these late writes, or waits for them. Cancelling the caller cancels no write."""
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


def call(
    tracker: Tracker, name: str, args: Sequence[Any], kwargs: Arguments, turn: int | None = None
) -> Any:
    """Makes one call under the tracker's faults. Gives an awaitable if the function does."""
    disposition = tracker.begin(name, args, kwargs, turn)
    result = _started(tracker, disposition, disposition.late_writes)
    if inspect.isawaitable(result):
        return _completed(tracker, disposition, result)
    return tracker.conclude(disposition, result)


async def call_async(
    tracker: Tracker, name: str, args: Sequence[Any], kwargs: Arguments, turn: int | None = None
) -> Any:
    disposition = tracker.begin(name, args, kwargs, turn)
    try:
        await settle_async(tracker, disposition.late_writes)
    except BaseException as error:
        tracker.raised(disposition, error)
        raise
    return await _completed(tracker, disposition, _started(tracker, disposition))


def _started(
    tracker: Tracker, disposition: Disposition, late_writes: Sequence[LateWrite] = ()
) -> Any:
    made = disposition.call
    function = tracker.toolbox.functions[made.name]
    try:
        settle(tracker, late_writes)
        return function(*made.args, **made.kwargs) if disposition.runs else None
    except BaseException as error:
        tracker.raised(disposition, error)
        raise


async def _completed(
    tracker: Tracker, disposition: Disposition, result: Awaitable[Any] | Any
) -> Any:
    try:
        result = await result if inspect.isawaitable(result) else result
        if disposition.fails:
            await asyncio.sleep(0)  # calls that were gathered with this one start before it fails
    except BaseException as error:
        tracker.raised(disposition, error)
        raise
    return tracker.conclude(disposition, result)


def error_words(error: Exception) -> str:
    return str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"


def wrapped(
    tracker: Tracker, name: str, raises: bool, as_coroutine: bool, guard: Function | None
) -> Function:
    def behind(guard: Function, args: Sequence[Any], kwargs: Arguments) -> Any:
        tracker.next_turn()
        return guard(*args, **kwargs)

    def failed(error: Exception) -> str:
        if raises:
            raise error
        return f"Error: {error_words(error)}"

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            return behind(guard, args, kwargs) if guard else call(tracker, name, args, kwargs)
        except Exception as error:
            return failed(error)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        try:
            if guard is None:
                return await call_async(tracker, name, args, kwargs)
            result = behind(guard, args, kwargs)
            return await result if inspect.isawaitable(result) else result
        except Exception as error:
            return failed(error)

    original = tracker.toolbox.functions[name]
    return disguised(coroutine if as_coroutine or is_async(original) else function, original)
