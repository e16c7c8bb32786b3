"""A policy as the evaluator sees it: a decision for each of many lanes at once."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recov_env.core.actions import ACTIONS
from recov_env.core.plans.engine.engine import Engine, policy_draws
from recov_env.core.plans.engine.records import Floats, Ints, Records
from recov_env.envs.settings import Settings

Memory = NDArray[Any]  # one entry a lane

SMALL_MEMORIES = 256


class BatchPolicy(ABC):
    """Decides for many lanes at once. Exact evaluation needs memories below SMALL_MEMORIES."""

    width = 1024  # the most episodes to play side by side
    needs_replay = True  # unless `identity` covers all that it does. See evaluation/driver.py.
    is_shown_observations = True  # built-ins read the situation, whatever the env shows
    observation: str | None = None  # the one that it was trained on, where that is known
    incident_version: int | None = None  # of ToolIncident, if it was trained on that

    def __init__(self, name: str) -> None:
        self.name = name

    def identity(self) -> str:
        """Tells this policy from others, so that a stored run is resumed only by the same one."""
        return self.name

    def under(self, settings: Settings, exact: bool = False) -> "BatchPolicy":
        """This policy, ready for these settings. Only one inside wrappers needs to keep them."""
        require_observation(self.name, self.observation, settings.observation)
        return self

    def blank_memory(self, count: int) -> Memory:
        return np.zeros(count, np.int64)

    @abstractmethod
    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        """The chance of each action, (lanes, 8), and the memory for the next turn."""


def require_observation(name: str, trained_on: str | None, given: str) -> None:
    if trained_on not in (None, given):
        raise ValueError(
            f"policy {name} was trained on the observation {trained_on!r}, not {given!r}; "
            f"pass observation={trained_on!r} (--observation {trained_on})"
        )


def certainly(actions: ArrayLike) -> Floats:
    return np.eye(ACTIONS)[np.asarray(actions, np.int64)]


def sample_actions(chances: Floats, lanes: Records) -> Ints:
    cumulative = chances.cumsum(axis=1)
    draws = policy_draws(lanes) * cumulative[:, -1]
    actions: Ints = (cumulative[:, :-1] <= draws[:, None]).sum(axis=1)
    return actions
