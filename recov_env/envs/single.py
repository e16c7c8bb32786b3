"""ToolRecovery-v0."""

from typing import Any, Unpack

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded

from recov_env.engine import kernels
from recov_env.engine.records import NONE, Flags, Floats, Records
from recov_env.envs import common, rendering
from recov_env.errors import checked_seed
from recov_env.model import observation
from recov_env.model.observation import Observation
from recov_env.model.vocabulary import ACTIONS, EVENT_NAMES, OUTCOME_NAMES, Outcome, checked_action
from recov_env.settings import EnvArguments, Settings


class ToolRecoveryEnv(gym.Env[Observation, Any]):
    """Carry out a plan of tool calls while the tools fail at random.

    ## Actions
    `Discrete(8)`: see `recov_env.Action`.

    ## Observations
    A float32 vector in [0, 1] with all that is known of the pending step, and a view of the later
    ones. `recov_env.describe` names its fields.

    ## Rewards
    `-effort / budget` for each unit spent. The last action adds 1 for success, or `-harm` for a
    harmful outcome. With `reward="regret"`, minus the action's regret instead.

    ## Termination
    On `FINISH`, `GIVE_UP`, an action that the budget cannot pay for, or harm. Never truncated.

    ## Seeds
    `reset(seed=s)` starts episode 0 of seed `s`, and each `reset()` after it the next episode.
    """

    metadata = common.METADATA

    def __init__(self, render_mode: str | None = None, **arguments: Unpack[EnvArguments]) -> None:
        self.render_mode = common.checked_render_mode(render_mode)
        self.settings = Settings.of(**arguments)
        self.observation_space = common.observation_space()
        self.action_space = gym.spaces.Discrete(ACTIONS)
        self._engine = self.settings.engine
        self._pays_regret = self.settings.reward == "regret"
        self._lanes = self._engine.begin(common.fresh_seed())
        self._episode = NONE
        self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        episode, task = common.reset_options(self.settings, options)
        if seed is not None:
            super().reset(seed=checked_seed(seed))
            self._lanes["seed"] = seed
            self._episode = NONE
        self._episode = self._episode + 1 if episode == NONE else episode
        obs = np.empty(observation.SIZE, np.float32)
        task = kernels.reset_one(self._engine.tables, self._lanes, self._episode, task, obs)
        self._running = True
        if self.render_mode == "human":
            self.render()
        return obs, {"task": self.settings.tasks[task].id}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        number = checked_action(action)
        obs = np.empty(observation.SIZE, np.float32)
        reward, regret, episode_regret, event, outcome = kernels.step_one(
            self._engine.tables, self._running_lanes(), number, obs
        )
        info: dict[str, Any] = {"regret": regret, "event": EVENT_NAMES[event]}
        if outcome:
            self._running = False
            info["outcome"] = OUTCOME_NAMES[outcome]
            info["episode_regret"] = episode_regret
            info["is_success"] = outcome == Outcome.SUCCESS
        if self.render_mode == "human":
            self.render()
        return obs, 0.0 - regret if self._pays_regret else reward, not self._running, False, info

    def q_values(self) -> Floats:
        """The optimal value of each of the eight actions now, in terms of the return."""
        values: Floats = self._engine.q_values(self._running_lanes())[0]
        return values

    def action_masks(self) -> Flags:
        """False for the actions that are idle or that the budget cannot pay for."""
        masks: Flags = self._engine.action_masks(self._started_lanes())[0]
        return masks

    def render(self) -> Any:
        return rendering.render(self.render_mode, self.settings, self._started_lanes())

    def _started_lanes(self) -> Records:
        if self._episode == NONE:
            raise ResetNeeded("no episode has begun: call reset() first")
        return self._lanes

    def _running_lanes(self) -> Records:
        if not self._running:
            outcome = OUTCOME_NAMES[self._started_lanes()["outcome"][0]]
            raise ResetNeeded(f"the episode has ended in {outcome}: call reset() first")
        return self._lanes
