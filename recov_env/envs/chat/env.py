"""ToolRecoveryChat-v1 and -v0, and the space of strings that the text envs use."""

import sqlite3
import string
import warnings
from typing import Any, Unpack

import gymnasium as gym

from recov_env._util.errors import brief, whole_number
from recov_env.core.actions import Action, checked_action
from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.chat.conversation import Conversation
from recov_env.envs.episodic import EpisodicEnv
from recov_env.envs.settings import EnvArguments
from recov_env.tasks.plans.execution import DatabaseTools


class AnyText(gym.Space[str]):
    """Every string. Gymnasium's `Text` limits alphabet and length, and shared memory garbles it."""

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return "".join(
            self.np_random.choice(list(string.printable), self.np_random.integers(1, 40))
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyText)

    def __repr__(self) -> str:
        return "AnyText()"


class ToolRecoveryChatEnv(EpisodicEnv[str]):
    """ToolRecovery-v0 in text, with tools that really run.

    ## Actions
    A model's reply: raw text, or `{"name": ..., "arguments": {...}}` as JSON. Each call in it is
    one action. A call that fits no action, or a reply with none, spends a unit and changes nothing.

    ## Observations
    The opening prompt, and then the answers to the calls. `info["messages"]` and `info["tools"]`
    have the whole conversation in OpenAI's format.

    ## Rewards
    A whole episode earns what it does in ToolRecovery-v0, and a reply with several calls gets their
    discounted sum. From version 1, the rewards so far always add up to what the episode would earn
    if it gave up now, so one that is cut off has paid for what it leaves undone.

    ## Termination and seeds
    As in ToolRecovery-v0.
    """

    def __init__(
        self,
        render_mode: str | None = None,
        guided: bool = True,
        wait_seconds: float | None = None,
        version: int = 0,  # a stored spec of version 0 names none
        **arguments: Unpack[EnvArguments],
    ) -> None:
        if arguments.get("observation", "summary") != "summary" or not arguments.get(
            "regret", True
        ):
            raise ValueError("observation and regret=False are for the numeric envs, not for chat")
        self._settles = whole_number("version", version, 0, 1) > 0
        self._advance = 0.0  # of the reward for giving up, which has been paid already
        super().__init__(arguments, render_mode)
        self.observation_space, self.action_space = AnyText(), AnyText()
        self._chat_config = ChatConfig(self.settings, guided, wait_seconds)
        self._conversation = Conversation(self._chat_config, self._lanes)

    def _adopt_settings(self) -> None:
        super()._adopt_settings()
        if self._pays_regret and not self._settles:
            warnings.warn(
                "in ToolRecoveryChat-v0 an episode that is cut off earns as much regret reward as "
                "the oracle; use ToolRecoveryChat-v1, which charges for what is left undone",
                stacklevel=1,
            )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        task = self._next_episode(seed, options)
        if (config := self._chat_config).settings is not self._playing:
            self._chat_config = ChatConfig(self._playing, config.guided, config.wait_seconds)
        self._engine.restart(self._lanes, self._episode, task)
        self._conversation, self._advance = Conversation(self._chat_config, self._lanes), 0.0
        if self.render_mode == "human":
            self.render()
        task_id = self._conversation.resolver.chat_task.task.id
        return self._conversation.opening(), {"task": task_id, **self._chat_info()}

    def step(self, action: Any) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if not isinstance(action, str):
            raise TypeError(
                f"action must be a string, not {brief(action)}; "
                "env.unwrapped.tool_call(action) gives the one for a numeric action"
            )
        self._running_lanes()
        turns = self._conversation.say(action)
        reward = regret = 0.0
        for turn in reversed(turns):
            reward = turn.transition.reward + self._playing.gamma * reward
            regret = turn.transition.regret + self._playing.gamma * regret
        obs, last = "\n".join(turn.response.text for turn in turns), turns[-1].transition
        obs, reward, terminated, truncated, info = self._stepped(
            obs, reward, regret, last.episode_regret, last.event, last.outcome
        )
        if self._settles:  # potential-based shaping, so the best policy stays the same
            paid, self._advance = self._advance, 0.0 if terminated else self._reward_for_giving_up()
            reward += self._playing.gamma ** len(turns) * self._advance - paid
        info.update(self._chat_info(), slips=[turn.slip for turn in turns if turn.slip])
        return obs, reward, terminated, truncated, info

    def _reward_for_giving_up(self) -> float:
        values = self.q_values()
        return float(values[Action.GIVE_UP] - (values.max() if self._pays_regret else 0.0))

    def _chat_info(self) -> dict[str, Any]:
        return {"messages": self._conversation.messages(), "tools": self._conversation.tools()}

    def tool_call(self, action: Any) -> str:
        """The JSON call that carries out a numeric action now."""
        self._running_lanes()
        return self._conversation.resolver.call_for(Action(checked_action(action))).to_json()

    @property
    def database(self) -> sqlite3.Connection | None:
        """This episode's SQLite state, if its task comes from a Domain."""
        backend = self._conversation.backend
        return backend.database if isinstance(backend, DatabaseTools) else None
