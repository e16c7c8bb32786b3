"""Noticing that `learn()` has ended in an exception, which SB3 tells to no callback."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

_PHASES = ("collect_rollouts", "train", "dump_logs")  # of `learn()`, which does little else

_latest: ContextVar["Watch | None"] = ContextVar("watch", default=None)


class Watch(ExitStack):
    """Calls `stop`, which must close this, if the `learn()` that a callback is in raises."""

    def __init__(self, callback: BaseCallback, stop: Callable[[], None]) -> None:
        super().__init__()
        self.stop, self.learn_locals, self.is_in_phase = stop, callback.locals, False
        model = callback.model
        guards: dict[str, Any] = {
            name: self._guarded(getattr(model, name)) for name in _PHASES if hasattr(model, name)
        }
        # `save` stores a model's attributes, and must not store these.
        unsaved = [*model._excluded_save_params(), *guards, "_excluded_save_params"]
        for name, value in (guards | {"_excluded_save_params": unsaved.copy}).items():
            if name in vars(model):
                self.callback(setattr, model, name, vars(model)[name])
            else:
                self.callback(delattr, model, name)
            setattr(model, name, value)
        _latest.set(self)
        self.callback(_latest.set, None)

    def _guarded(self, phase: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(phase)
        def run(*args: Any, **kwargs: Any) -> Any:
            was_in_phase, self.is_in_phase = self.is_in_phase, True
            try:
                return phase(*args, **kwargs)
            except BaseException:
                self.stop()
                raise
            finally:
                self.is_in_phase = was_in_phase

        return run


def stop_abandoned(callback: BaseCallback) -> None:
    """Stops the watch on an earlier `learn()` that raised between its phases."""
    watch = _latest.get()
    if watch and not watch.is_in_phase and watch.learn_locals is not callback.locals:
        watch.stop()
