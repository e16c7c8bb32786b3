"""ToolRecovery-v0."""

from typing import Any, Unpack

import numpy as np

from recov_env.core.actions import checked_action
from recov_env.core.plans.engine import kernels
from recov_env.core.plans.engine.engine import Engine
from recov_env.core.plans.engine.records import Ints, Records
from recov_env.core.plans.observation import Observation
from recov_env.envs import common
from recov_env.envs.episodic import EpisodicEnv
from recov_env.envs.planning import ModelState
from recov_env.envs.settings import EnvArguments


class ToolRecoveryEnv(EpisodicEnv[Observation]):
    """Carry out a plan of tool calls while the tools fail at random.

    ## Actions
    `Discrete(8)`: see `recov_env.Action`.

    ## Observations
    A float32 vector in [0, 1] with all that is known of the pending step, and a view of the later
    ones. `recov_env.describe` names its fields. For the two others, see `EnvArguments`.

    ## Rewards
    `-effort / budget` for each unit spent. The last action adds 1 for success, or `-harm` for a
    harmful outcome. With `reward="regret"`, minus the action's regret instead. If you cut an
    episode off, end it with `GIVE_UP`, or stopping early will score as well as the oracle.

    ## Termination
    On `FINISH`, `GIVE_UP`, an action that the budget cannot pay for, or harm. Never truncated.

    ## Seeds
    `reset(seed=s)` starts episode 0 of seed `s`, and each `reset()` after it the next episode.
    """

    def __init__(self, render_mode: str | None = None, **arguments: Unpack[EnvArguments]) -> None:
        super().__init__(arguments, render_mode)
        self.observation_space = common.observation_space(self.settings.observation)
        self.action_space = common.action_space()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        task = self._next_episode(seed, options)
        obs = np.empty(self._observation_size, np.float32)
        task = kernels.reset_one(self._engine.tables, self._lanes, self._episode, task, obs)
        if self.render_mode == "human":
            self.render()
        return obs, {"task": self._playing.tasks[task].id}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        number = checked_action(action)
        obs = np.empty(self._observation_size, np.float32)
        turn = kernels.step_one(self._engine.tables, self._running_lanes(), number, obs)
        return self._stepped(obs, *turn)

    def model_state(self) -> ModelState:
        """The present state, from which `transitions(action)` looks ahead with no hidden draw."""
        return ModelState.of(self._engine, self._running_lanes()[0], self._pays_regret)

    def _in_play(self) -> list[tuple[Engine, Records, Ints]]:
        """The engine, its lane and the env's number, as the vector env gives `load_policy`."""
        return [(self._engine, self._running_lanes(), np.zeros(1, np.int64))]
