"""One event loop for all async agents and tools, since an async client is bound to its first."""

import asyncio
import ctypes
import inspect
import threading
from collections.abc import Awaitable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from recov_env.core.outcomes import EpisodeEnded
from recov_env.core.tools.functions import running_loop

_POLL = 0.1  # seconds; a waiting thread can only be interrupted between waits
_STUCK = 1.0  # seconds without an answer

_lock = threading.Lock()
_running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None


def settled(result: Any) -> Any:
    """What a user's function has given, once it is done if it is async."""
    return complete(result) if inspect.isawaitable(result) else result


def complete_on(loop: asyncio.AbstractEventLoop | None, awaitable: Awaitable[Any]) -> Any:
    """Runs an awaitable from sync code: if possible on `loop`, to which a client may be bound."""
    result: Future[Any] = Future()
    if running_loop():  # which the caller blocks
        with ThreadPoolExecutor(1) as aside:
            aside.submit(asyncio.run, _deliver(awaitable, result))
    elif loop is None or loop.is_closed():
        return complete(awaitable)
    elif loop.is_running():
        return complete(awaitable, loop)
    else:
        loop.run_until_complete(_deliver(awaitable, result))
    return result.result()


def complete(awaitable: Awaitable[Any], loop: asyncio.AbstractEventLoop | None = None) -> Any:
    """Waits for an awaitable, by default on the shared loop. An interrupted caller cancels it."""
    result: Future[Any] = Future()
    task = asyncio.run_coroutine_threadsafe(_deliver(awaitable, result), loop or _loop())
    try:
        while not result.done():
            wait([result], _POLL)
    finally:
        task.cancel()
    return result.result()


def replace_if_stuck() -> None:
    """Drops the shared loop if an agent has hung it, as that would hold up every later one."""
    global _running
    with _lock:
        if _running is None:
            return
        (loop, thread), answered = _running, threading.Event()
        loop.call_soon_threadsafe(answered.set)
        if not answered.wait(_STUCK):
            _running = None
            loop.call_soon_threadsafe(loop.stop)
            interrupt(thread)


def interrupt(thread: threading.Thread) -> None:
    """Stops a busy loop, which would slow all later episodes. A blocked call is left behind."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(thread.ident or 0), ctypes.py_object(EpisodeEnded)
    )


async def _deliver(awaitable: Awaitable[Any], result: Future[Any]) -> None:
    try:
        result.set_result(await awaitable)
    except BaseException as error:  # even SystemExit must not stop the loop
        result.set_exception(error)


def _loop() -> asyncio.AbstractEventLoop:
    global _running
    with _lock:
        if _running is None or not _running[1].is_alive():
            loop = asyncio.new_event_loop()
            _running = loop, threading.Thread(target=_serve, args=(loop,), daemon=True)
            _running[1].start()
        return _running[0]


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with suppress(EpisodeEnded):
        loop.run_forever()
    loop.close()
