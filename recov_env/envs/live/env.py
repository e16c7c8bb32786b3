"""ToolRecoveryLive-v0."""

import dataclasses
import inspect
import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Unpack

import gymnasium as gym
import pydantic_core
from gymnasium.error import ResetNeeded

from recov_env._util.errors import brief, checked_seed, one_of, unknown, whole_number
from recov_env._util.literals import as_json
from recov_env.core import defaults
from recov_env.core.actions import TIE
from recov_env.core.incidents import recoveries
from recov_env.core.incidents.costs import CostArguments, Costs
from recov_env.core.noise import NoiseArgument, load_noise
from recov_env.envs import display
from recov_env.envs.chat.env import AnyText
from recov_env.envs.chat.transcript import MAX_REPLIES, Message, reply_text, restored
from recov_env.envs.live.conversation import ClaimsSuccess, LiveConversation, checked_claims
from recov_env.envs.live.episode import LiveEpisode
from recov_env.envs.live.player import Choice, Player
from recov_env.envs.live.scoring import Record, Standing, standing
from recov_env.envs.live.settings import LiveSettings
from recov_env.envs.live.tracker import Tracker
from recov_env.tasks.live.loading import load_tools
from recov_env.tasks.live.sources import OwnTools

_RESET_OPTIONS = ("episode",)
_UNPAID = Standing(0.0, 0.0, 0.0)


class ToolRecoveryLiveEnv(gym.Env[str, Any]):
    """A task on real tools that can fail. The agent may call any of them, in any order.

    ## Actions
    A model's reply: raw text, or an assistant message in OpenAI's form. Its calls run in order, and
    none of them has seen another's error.

    ## Observations
    The opening prompt, and then the answers to the calls. `info["messages"]` and `info["tools"]`
    have the whole conversation in OpenAI's format.

    ## Rewards
    They add up to the episode's payoff. With `reward="regret"`, they add up to what it lost against
    the worth of the task's calls, without the luck. After each step, the rewards so far are what
    the episode would earn if it stopped there, so no limit leaves anything unpaid.

    ## Termination
    On `finish`, `give_up` or a reply with no call. Truncated after `max_replies`, or after 50 calls
    in one incident.

    ## Seeds
    `reset(seed=s)` begins the episodes that `live.evaluate(seed=s)` plays, in order.
    """

    metadata = display.METADATA

    def __init__(
        self,
        tools: Any = defaults.LIVE_SUITE,
        split: str | None = None,
        inject: float = defaults.INJECT,
        noise: NoiseArgument = defaults.NOISE,
        reward: Literal["return", "regret"] = "return",
        max_replies: int = MAX_REPLIES,
        turn_seconds: float = 0,
        claims_success: ClaimsSuccess | None = None,
        guarded: bool = False,
        name_remedies: bool = False,
        priors: bool = True,
        render_mode: str | None = None,
        **costs: Unpack[CostArguments],
    ) -> None:
        for name in costs.keys() - CostArguments.__annotations__.keys():
            raise TypeError(unknown("argument", name, [*_FIXED, *CostArguments.__annotations__]))
        self._source = load_tools(tools, split=split, usual_split="train", costs=costs)
        self._settings = LiveSettings(
            Costs.of(costs),
            load_noise(noise),
            seed=0,
            inject=inject,
            clock="virtual",
            turn_seconds=turn_seconds,
            name_remedies=name_remedies,
            guarded=guarded,
            priors=priors,
        )
        self._pays_regret = one_of("reward", reward, ("return", "regret")) == "regret"
        self._max_replies = whole_number("max_replies", max_replies, 1)
        self._claims_success = checked_claims(claims_success)
        self.render_mode = display.checked_render_mode(render_mode)
        self.observation_space, self.action_space = AnyText(), AnyText()
        self._seed: int | None = None
        self._number = -1
        self._play: _Play | None = None

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if name in (*_FIXED, *CostArguments.__annotations__):
            raise AttributeError(f"{name} is fixed once this env is made: make another env")
        return super().set_wrapper_attr(name, value, force=force)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        asked = _episode_in(options)
        super().reset(seed=None if seed is None else checked_seed(seed))
        if seed is not None or self._seed is None:
            self._seed = int(self.np_random.integers(2**63) if seed is None else seed)
            self._number = -1
        self._number = self._number + 1 if asked is None else asked
        self.close()
        self._play = play = self._begin()
        if self.render_mode == "human":
            self.render()
        opening = "\n\n".join(each["content"] for each in play.conversation.messages())
        task = play.conversation.episode.task.id
        return opening, {"task": task, "episode": self._number, **play.chat()}

    def step(self, action: Any) -> tuple[str, float, bool, bool, dict[str, Any]]:
        play, before = self._running(), self._running().standing
        text = reply_text(action, "action")
        message = None if isinstance(action, str | list) else json.loads(text)
        responses = play.say(_Reply(text, message))
        after, tracker = play.standing, play.conversation.episode.tracker
        regret = after.regret - before.regret
        info = {"regret": regret if regret > TIE else 0.0, "responses": responses, **play.chat()}
        if ended := play.conversation.ended:
            info |= play.summary()
        if self.render_mode == "human":
            self.render()
        field = "regret_reward" if self._pays_regret else "payoff"
        reward: float = getattr(after, field) - getattr(before, field)
        truncated = ended and tracker.mishap is not None
        obs = "\n".join(each["content"] for each in responses)
        return obs, reward, ended and not truncated, truncated, info

    def oracle_reply(self) -> str:
        """The oracle's next reply, as text. It can take over at any point of an episode."""
        if self._settings.guarded:
            raise ValueError("the oracle must see each fault from its start, so it takes no guard")
        return self._running().advise()

    def record(self) -> Record:
        """The episode as `live.evaluate` stores it. One that is still running is stopped first."""
        return self._started().conversation.record()

    def summary(self) -> dict[str, Any]:
        """What the last step's `info` adds. An episode that is still running is stopped first."""
        play = self._started()
        play.settle()
        return play.summary()

    def render(self) -> Any:
        lines = [
            display.Line(" ".join(text.split()), tone)
            for message in self._started().conversation.messages()[1:]
            for text, tone in _shown(message)
        ]
        return display.show(self.render_mode, [lines[0], *lines[1:][-12:]])

    def close(self) -> None:
        """Lets the writes that are still in flight run, as they would on a real server."""
        if self._play:
            self._play.conversation.stop()

    def __getstate__(self) -> dict[str, Any]:
        play, is_running = self._play, self._play and not self._play.conversation.ended
        if isinstance(self._source, OwnTools) and is_running:
            raise TypeError(
                "an episode on your own tools cannot be copied while it runs, since their state "
                "cannot: copy the env before reset(), or once the episode has ended"
            )
        # An episode is copied as its replies, which the copy plays again.
        replies = play.replies if play and not isinstance(self._source, OwnTools) else None
        return vars(self) | {"_play": None, "replies": replies, "is_running": is_running}

    def __setstate__(self, state: dict[str, Any]) -> None:
        replies, is_running = state.pop("replies"), state.pop("is_running")
        vars(self).update(state)
        if replies is not None:
            self._play = self._begin()
            for reply in replies:
                self._play.say(reply)
            if not is_running:
                self._play.settle()

    def _begin(self) -> "_Play":
        assert self._seed is not None
        task = self._source.task(self._seed, self._number)
        if task.solution is None:
            raise ValueError(
                "this env's rewards need a task that states its calls: give a suite, a Domain, or "
                "a live.Task with `calls`. To score an agent on plain tools, use live.evaluate"
            )
        tracker = Tracker(dataclasses.replace(self._settings, seed=self._seed), self._number)
        episode = LiveEpisode(task, tracker)
        return _Play(LiveConversation(episode, self._claims_success, self._max_replies))

    def _started(self) -> "_Play":
        if self._play is None:
            raise ResetNeeded("no episode has begun: call reset() first")
        return self._play

    def _running(self) -> "_Play":
        if self._started().conversation.ended:
            raise ResetNeeded("the episode has ended: call reset() first")
        return self._started()


_ARGUMENTS = inspect.signature(ToolRecoveryLiveEnv).parameters
_FIXED = [name for name in _ARGUMENTS if name not in ("render_mode", "costs")]


class _Reply(NamedTuple):
    text: str
    message: Message | None  # if it came as one: its ids and its reasoning are handed back


class _Play:
    """One episode of the env: its conversation, and what has been paid for it."""

    def __init__(self, conversation: LiveConversation) -> None:
        self.conversation, self._tracker = conversation, conversation.episode.tracker
        self.standing = _UNPAID
        self.replies: list[_Reply] = []
        self._oracle = Player(self._tracker, recoveries.oracle)
        self._advised: Choice | None = None  # by the oracle, for the next reply

    def say(self, reply: _Reply) -> list[Message]:
        """Plays a reply, and gives the messages that answer it."""
        conversation, advised = self.conversation, self._advised
        self.replies.append(reply)
        conversation.say(reply.text)
        messages = self._messages()
        place = max(n for n, each in enumerate(messages) if each["role"] == "assistant")
        if advised and _is_call_of(messages[place], advised):
            self._oracle.made(advised, conversation.latest_result)
        self._advised = None
        if conversation.ended:
            self.settle()
        else:
            self.standing = standing(self._tracker)
        return messages[place + 1 :]

    def settle(self) -> None:
        self.standing = standing(self._tracker, self.conversation.is_done)

    def advise(self) -> str:
        choice = self._advised = self._oracle.choose()
        arguments = pydantic_core.to_jsonable_python(choice.arguments, fallback=str)
        return as_json({"name": choice.name, "arguments": arguments})

    def chat(self) -> dict[str, Any]:
        return {"messages": self._messages(), "tools": self.conversation.tools()}

    def summary(self) -> dict[str, Any]:
        record = self.conversation.record()
        judged = {} if record["success"] is None else {"is_success": record["success"]}
        return judged | {
            "episode_regret": self.standing.regret,
            "payoff": self.standing.payoff,
            "regret_reward": self.standing.regret_reward,
            "incidents": sum("regret" in each for each in record["incidents"]),
            **{name: sum(record["ledger"][name].values()) for name in ("duplicates", "undecided")},
        }

    def _messages(self) -> list[Message]:
        return restored(self.conversation.messages(), [each.message for each in self.replies])


def _is_call_of(message: Message, choice: Choice) -> bool:
    return [each["function"]["name"] for each in message.get("tool_calls", ())] == [choice.name]


def _episode_in(options: object) -> int | None:
    if not isinstance(options, Mapping | None):
        raise TypeError(f"options must be a mapping such as {{'episode': 3}}, not {brief(options)}")
    for name in options or ():
        one_of("a reset option", name, _RESET_OPTIONS)
    episode = (options or {}).get("episode")
    return None if episode is None else whole_number("options['episode']", episode, 0, 2**62)


def _shown(message: Message) -> list[tuple[str, display.Tone]]:
    text, calls = message["content"], [each["function"] for each in message.get("tool_calls", ())]
    if calls:
        return [(f"> {each['name']} {each['arguments']}", display.PLAIN) for each in calls]
    if message["role"] != "tool":
        return [(f"> {text}" if message["role"] == "assistant" else text, display.PLAIN)]
    return [(text, display.BAD if text.startswith(("Error", "Invalid")) else display.FAINT)]
