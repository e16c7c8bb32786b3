"""What the numeric and the chat env share: one lane, its seeds, its values and its picture."""

from typing import Any, TypeVar

import gymnasium as gym
from gymnasium.error import ResetNeeded

from recov_env._util.errors import checked_seed
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.outcomes import OUTCOME_NAMES, Outcome
from recov_env.core.plans.engine.records import NONE, Flags, Floats, Records
from recov_env.envs import common, display, rendering
from recov_env.envs.settings import Adjustable, EnvArguments, Settings

Obs = TypeVar("Obs")


class EpisodicEnv(Adjustable, gym.Env[Obs, Any]):
    metadata = display.METADATA

    def __init__(self, arguments: EnvArguments | Settings, render_mode: str | None) -> None:
        super().__init__(arguments)
        self.render_mode = display.checked_render_mode(render_mode)
        self._adopt_settings()
        self._lanes = self._engine.begin(common.fresh_seed())
        self._episode = NONE
        self._running = False

    def _adopt_settings(self) -> None:
        self._playing = self._settings
        self._engine = self._settings.engine
        self._observation_size = self._engine.observation_size
        self._pays_regret = self._settings.reward == "regret"

    def _next_episode(self, seed: int | None, options: dict[str, Any] | None) -> int:
        """Move on to the episode that `reset` asks for. Gives its task's number, or NONE."""
        episode, task = common.reset_options(self._settings, options)
        if seed is not None:
            super().reset(seed=checked_seed(seed))
            self._lanes["seed"] = seed
            self._episode = NONE
        if self._playing is not self._settings:
            self._adopt_settings()
        self._episode = self._episode + 1 if episode == NONE else episode
        self._running = True
        return task

    def _stepped(
        self,
        obs: Obs,
        reward: float,
        regret: float,
        episode_regret: float,
        event: int,
        outcome: int,
    ) -> tuple[Obs, float, bool, bool, dict[str, Any]]:
        info: dict[str, Any] = {"regret": regret, "event": EVENT_NAMES[event]}
        if outcome:
            self._running = False
            info["outcome"] = OUTCOME_NAMES[outcome]
            info["episode_regret"] = episode_regret
            info["is_success"] = outcome == Outcome.SUCCESS
        if not self._playing.regret:
            del info["regret"]
            info.pop("episode_regret", None)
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
        return rendering.render(self.render_mode, self._playing, self._started_lanes())

    def _started_lanes(self) -> Records:
        if self._episode == NONE:
            raise ResetNeeded("no episode has begun: call reset() first")
        return self._lanes

    def _running_lanes(self) -> Records:
        if not self._running:
            outcome = OUTCOME_NAMES[self._started_lanes()["outcome"][0]]
            raise ResetNeeded(f"the episode has ended in {outcome}: call reset() first")
        return self._lanes
