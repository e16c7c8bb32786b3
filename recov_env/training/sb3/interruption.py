"""SB3 tells no callback when `learn()` ends in an exception. This finds out."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

_PHASES = ("collect_rollouts", "train", "dump_logs")  # of `learn()`, which does little else

_watched: dict[Callable[[], None], FrameType] = {}  # each `stop`, with the frame of its `learn()`


@contextmanager
def on_interruption(model: Any, stop: Callable[[], None]) -> Iterator[None]:
    """Calls `stop`, which must leave this block, if the `learn()` now under way raises."""

    def guarded(phase: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(phase)
        def run(*args: Any, **kwargs: Any) -> Any:
            try:
                return phase(*args, **kwargs)
            except BaseException:
                stop()
                raise

        return run

    guards = {name: guarded(getattr(model, name)) for name in _PHASES if hasattr(model, name)}
    # `save` stores a model's attributes, and must not store these.
    unsaved = [*model._excluded_save_params(), *guards, "_excluded_save_params"]
    with ExitStack() as undo:
        for name, value in (guards | {"_excluded_save_params": unsaved.copy}).items():
            if name in vars(model):
                undo.callback(setattr, model, name, vars(model)[name])
            else:
                undo.callback(delattr, model, name)
            setattr(model, name, value)
        callers = _outward(inspect.currentframe())
        if frame := next((each for each in callers if each.f_code.co_name == "learn"), None):
            _watched[stop] = frame
            undo.callback(_watched.pop, stop)
        yield


def stop_abandoned() -> None:
    """Catches up with each `learn()` that raised between its phases."""
    running = {frame for top in sys._current_frames().values() for frame in _outward(top)}
    for stop, frame in list(_watched.items()):
        if frame not in running:
            stop()


def _outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back
