"""What the forms of the environment share: spaces, and checks of their input."""

import secrets
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from recov_env._util.errors import brief, unknown, whole_number
from recov_env.core.actions import ACTIONS
from recov_env.core.plans import observation
from recov_env.core.plans.engine.records import NONE
from recov_env.core.plans.views import VIEWS
from recov_env.envs.settings import Settings

RESET_OPTIONS = ("task", "episode")
_FLAGS = ("faulted", "flagged", "done", "result", "step_done", "all_done", "spare>=0")


def observation_space(view: str) -> spaces.Space[Any]:
    return spaces.Box(0.0, 1.0, (len(VIEWS[view].fields),), np.float32)


def action_space() -> spaces.Space[Any]:
    return spaces.Discrete(ACTIONS)


def could_be_observations(batch: object) -> bool:
    """Whether these rows may be the env's own. Scaling or reordering them breaks their flags."""
    if not isinstance(batch, np.ndarray):
        return False
    fits = (view.fields for view in VIEWS.values() if batch.shape[1:] == (len(view.fields),))
    if (fields := next(fits, None)) is None:
        return False
    named = dict(zip(fields, batch.T, strict=True))
    pending = "step" if "step.read" in named else "steps.0"
    effects = [named[f"{pending}.{effect}"] for effect in observation.EFFECTS]
    flags = [*effects, *(named[name] for name in _FLAGS if name in named)]
    in_range = batch.min() >= 0 and batch.max() <= 1 and named["units_left"].all()
    return bool(in_range and np.isin(flags, (0, 1)).all() and np.all(sum(effects) == 1))


def fresh_seed() -> int:
    return secrets.randbits(63)


def reset_options(
    settings: Settings, options: Mapping[str, Any] | None, known: Collection[str] = RESET_OPTIONS
) -> tuple[int, int]:
    """The episode's number and the task's that the options ask for, each NONE if they do not."""
    if options is None:
        return NONE, NONE
    if not isinstance(options, Mapping):
        raise TypeError(f"options must be a mapping such as {{'task': id}}, not {brief(options)}")
    for name in options:
        if name not in known:
            raise ValueError(unknown("reset option", name, known))
    episode, task = options.get("episode"), options.get("task")
    return (
        NONE if episode is None else whole_number("options['episode']", episode, 0, 2**62),
        NONE if task is None else settings.task_number(task),
    )
