"""The env that copies of a policy's wrappers are put around."""

import copy
from typing import Any, Self

import gymnasium as gym

from recov_env.core.actions import checked_action
from recov_env.core.plans.engine.records import Records
from recov_env.core.plans.observation import Observation
from recov_env.envs import common
from recov_env.envs.episodic import EpisodicEnv
from recov_env.envs.settings import Settings
from recov_env.envs.single import ToolRecoveryEnv

_MOST_RESETS = 100


class StandIn(ToolRecoveryEnv):
    """Plays the one episode that it is given, whatever `reset` asks for, and notes its actions.

    Draws are keyed, so the same actions make the same episode again when they are scored.
    """

    def __init__(self, settings: Settings, reward: str | None = None) -> None:
        EpisodicEnv.__init__(self, settings, None)
        self.observation_space = common.observation_space(settings.observation)
        self.action_space = common.action_space()
        self._pays_regret = (reward or settings.reward) == "regret"
        self._start = settings.engine.begin(0)
        self._resets = 0
        self.actions: list[int] = []
        self.has_ended = False
        self.is_over = False  # it has ended, or a wrapper has cut it short

    def playing(self, lane: Records) -> Self:
        """A copy for the episode at whose start `lane` stands."""
        twin = copy.copy(self)
        twin._start, twin._given, twin.actions = lane.copy(), dict(self._given), []
        return twin

    @property
    def key(self) -> int:
        return int(self._start["key"][0])

    @property
    def lane(self) -> Records:
        return self._lanes

    def move_to(self, lane: Records) -> None:
        self._lanes, self._episode, self._running = lane, 0, True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        # A VecEnv goes on resetting and stepping this until its other envs are done too.
        self.is_over = self.is_over or bool(self.actions)
        if self._resets == 0:
            gym.Env.reset(self, seed=self.key)
        self._resets += 1
        if self._resets > _MOST_RESETS and not self.is_over:
            raise ValueError("a wrapper keeps resetting the env: pass wrap= without that wrapper")
        self._settings = self._playing  # the evaluation's, whatever a curriculum has set
        self.move_to(self._start.copy())
        task = self._playing.tasks[self._lanes["task"][0]]
        return self._engine.observe(self._lanes)[0], {"task": task.id}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        stepped = super().step(action)
        if not self.is_over:
            self.actions.append(checked_action(action))
            self.is_over = self.has_ended = stepped[2]
        return stepped
