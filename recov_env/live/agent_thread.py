"""An agent's own loop, in a thread of its own, so that one that hangs can be left behind."""

import asyncio
import atexit
import contextvars
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, Protocol

from recov_env.envs.live.event_loop import interrupt
from recov_env.policies.llm.backend import NoReplyError

_GRACE = 1.0  # seconds in which to unwind

_lending = threading.Lock()
_spare: list[asyncio.AbstractEventLoop] = []


class Watched(Protocol):
    last_call: float
    refused_at: float | None  # when EpisodeEnded was first raised


class AgentThread:
    def __init__(self, play: Callable[[], Any]) -> None:
        self.answer: Future[Any] = Future()
        run = contextvars.copy_context().run
        self._thread = threading.Thread(target=run, args=(self._run, play), daemon=True)
        self._thread.start()

    def _run(self, play: Callable[[], Any]) -> None:
        try:
            self.answer.set_result(play())
        except BaseException as error:
            self.answer.set_exception(error)

    def wait(self, watched: Watched, timeout: float) -> None:
        """Waits until it ends, has made no call for `timeout` seconds, or outstays the episode."""
        while not self.answer.done() and (now := time.monotonic()) < watched.last_call + timeout:
            # If a worker thread met the end, the agent may wait for that thread for ever.
            if watched.refused_at is not None and now > watched.refused_at + _GRACE:
                return
            wait([self.answer], min(_GRACE / 4, timeout))

    def interrupt(self) -> None:
        interrupt(self._thread)


@contextmanager
def lent_event_loop() -> Iterator[None]:
    """Lends this thread an event loop, since a framework's `run_sync` uses its thread's."""
    with _lending:
        loop = _spare.pop() if _spare else asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        yield
    finally:
        if not loop.is_closed():
            _spare.append(loop)


@atexit.register
def _close_spare() -> None:
    for loop in _spare:
        loop.close()


def hang_mishap(timeout: float) -> str:
    return f"hung: no call for {timeout:g} s"


def crash_mishap(error: BaseException) -> str:
    """A crash in words: its type and its line, but not its message, which may quote a key.

    An error from the model's server is not the agent's, and raises NoReplyError.
    """
    if server_error := _from_the_models_server(error):
        raise NoReplyError("model_server", type(server_error).__name__, passing=True)
    return f"raised {type(error).__name__}{_place(error)}"


def _place(error: BaseException) -> str:
    """The last line of the agent's own file that the error passed."""
    frames, trace = [], error.__traceback__
    while trace := trace and trace.tb_next:
        package = trace.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("asyncio", "concurrent", "recov_env"):
            frames.append((trace.tb_frame.f_code.co_filename, trace.tb_lineno))
    lines = [line for file, line in frames if file == frames[0][0]]
    return f" at line {lines[-1]}" if lines else ""


def _from_the_models_server(error: BaseException | None) -> BaseException | None:
    openai = sys.modules.get("openai")
    while openai and error and not isinstance(error, openai.APIError):
        error = error.__cause__
    return error if openai else None
