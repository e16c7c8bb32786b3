"""ToolRecoveryLive-v0 for TRL's `GRPOTrainer`, through its `environment_factory`."""

import functools
import itertools
import json
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from recov_env._util.errors import checked_seed, count_in_memory
from recov_env.core import defaults
from recov_env.envs.chat.transcript import Message
from recov_env.envs.live.env import ToolRecoveryLiveEnv
from recov_env.integrations import episodes
from recov_env.training.grpo.arguments import require_trl
from recov_env.training.grpo.call_parser import add_call_parser
from recov_env.training.grpo.decisions import FIRST_EPISODE

__all__ = ["add_call_parser", "trainer_arguments"]

_ROW_BYTES = 20_000
_NOT_RUN = "Not run: the task has ended."


def trainer_arguments(
    tools: Any = defaults.LIVE_SUITE, count: int = 1000, seed: int = 0, **arguments: Any
) -> dict[str, Any]:
    """Make the dataset, the environments and the reward for TRL's `GRPOTrainer`.

    All of a group play the same episode. However a rollout stops, it earns what the environment
    pays for the same replies, with whatever is left undone settled.

    Args:
        tools: A suite's name, a `Domain`, or a function that makes a `live.Task`.
        count: How many episodes. None of them is one that `live.evaluate` plays.
        seed: It fixes their tasks and their faults.
        **arguments: The others of ToolRecoveryLive-v0. Here `reward` is "regret" by default.

    Returns:
        `train_dataset`, `environment_factory` and `reward_funcs`, to pass on as
        `GRPOTrainer(model, args=config, **trainer_arguments())`.

    Example:
        >>> arguments = trainer_arguments("workflows", count=4, inject=0.5)
        >>> sorted(arguments), len(arguments["train_dataset"])
        (['environment_factory', 'reward_funcs', 'train_dataset'], 4)
    """
    require_trl()
    count, seed = count_in_memory("count", count, _ROW_BYTES), checked_seed(seed)
    arguments = {"tools": tools, "reward": "regret"} | arguments
    make_env = functools.partial(episodes.make_env, arguments)

    from datasets import Dataset

    # TRL reads an environment's tools once, so each list of tools is an environment to it.
    rows, names = [], dict[str, str]()
    for info in episodes.openings(arguments, seed, count, FIRST_EPISODE):
        name = names.setdefault(json.dumps(info["tools"]), f"tools {len(names)}")
        rows.append({"prompt": info["messages"], "environment": name, "episode": info["episode"]})

    def live_reward(
        completions: Sequence[list[Message]],
        environments: Sequence[_Rollout],
        log_metric: Callable[[str, float], None],
        **_: object,
    ) -> list[float]:
        scores = [each._score(said) for each, said in zip(environments, completions, strict=True)]
        for name in scores[0]:
            log_metric(f"live/{name}", statistics.fmean(each[name] for each in scores))
        return [each[episodes.REWARDS[arguments["reward"]]] for each in scores]

    return {
        "train_dataset": Dataset.from_list(rows),
        "environment_factory": {
            name: _factory(make_env, seed, json.loads(listed)) for listed, name in names.items()
        },
        "reward_funcs": [live_reward],
    }


def _factory(
    make_env: Callable[[], ToolRecoveryLiveEnv], seed: int, schemas: list[Message]
) -> Callable[[], "_Rollout"]:
    """Makes rollouts that offer these tools."""
    # TRL finds tools by the names of a class's methods, and then takes them from the instance.
    members = {f"tool_{place:06}": schema for place, schema in enumerate(schemas)}  # it sorts them
    with_methods = type("Rollout", (_Rollout,), dict.fromkeys(members, lambda _: None))
    return functools.partial(with_methods, make_env, seed, members)


class _Tool(dict[str, Any]):
    """A schema that can be called, which TRL shows to the model just as it is."""

    def __init__(self, schema: Message, queue: Callable[[Message], "_Answer"]) -> None:
        super().__init__(schema)
        self.__name__, self._queue = schema["function"]["name"], queue

    def __call__(self, /, **arguments: Any) -> "_Answer":
        return self._queue({"name": self.__name__, "arguments": arguments})


class _Answer:
    """A call's result, which is worked out when it is read.

    TRL makes all the calls of a reply before it reads any result, so they can be one step.
    """

    def __init__(self, read: Callable[[], str]) -> None:
        self._read = functools.cache(read)

    def __str__(self) -> str:
        return self._read()


class _Rollout:
    """One rollout's episode. TRL would take any other public method for a tool."""

    def __init__(
        self, make_env: Callable[[], ToolRecoveryLiveEnv], seed: int, members: dict[str, Message]
    ) -> None:
        self._make_env, self._seed = make_env, seed
        vars(self).update({name: _Tool(schema, self._queue) for name, schema in members.items()})

    def reset(self, prompt: list[Message], episode: int, **_: object) -> None:
        self._env, self._episode = self._make_env(), episode
        if self._begin() != prompt[-1]["content"]:
            raise ValueError(
                "an episode's prompt has changed, so a group would not face the same task: the "
                "function that makes a Task must draw only from the `rng` that it is given"
            )

    def _begin(self) -> str:
        _, info = self._env.reset(seed=self._seed, options={"episode": self._episode})
        self._queued: list[Message] = []
        self._stepped: list[list[Message]] = []  # the calls of each reply that the env has had
        self._results: Iterator[str] = iter(())
        self._terminated = self._truncated = False
        return str(info["messages"][-1]["content"])

    def _queue(self, call: Message) -> _Answer:
        self._queued.append(call)
        return _Answer(self._next_result)

    def _next_result(self) -> str:
        if calls := self._queued:
            self._queued = []
            self._results = iter(self._step({"role": "assistant", "tool_calls": calls}))
        return next(self._results, _NOT_RUN)

    def _step(self, reply: Message) -> list[str]:
        if self._terminated or self._truncated:
            return []
        self._stepped.append(_calls_in(reply))
        _, _, self._terminated, self._truncated, info = self._env.step(reply)
        return [each["content"] for each in info["responses"]]

    def _score(self, completion: list[Message]) -> dict[str, float]:
        """Plays the replies that TRL has not handed over, and settles the episode."""
        replies = [each for each in completion if each["role"] == "assistant"]
        if not all(itertools.starmap(_is_whole, zip(self._stepped, replies, strict=False))):
            self._begin()
        for reply in replies[len(self._stepped) :]:
            self._step(reply)
        summary = self._env.summary()
        del self._env  # TRL keeps every rollout's object to the end
        return summary | {"cut_off": not self._terminated}


def _calls_in(reply: Message) -> list[Message]:
    return [each.get("function", each) for each in reply.get("tool_calls") or ()]


def _is_whole(stepped: list[Message], reply: Message) -> bool:
    """Whether the env has had all of this reply that bears on its score.

    TRL itself answers an unknown tool, and arguments that are no object. It also keeps a reply's
    words, which are the answer of a `finish` that gives none.
    """
    answers_in_words = reply.get("content") and any(
        each["name"] == "finish" and not each["arguments"].get("answer") for each in stepped
    )
    return stepped == _calls_in(reply) and not answers_in_words
