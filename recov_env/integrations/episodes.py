"""What the adapters share: one numbered episode, and how its calls are answered."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from recov_env._util.errors import whole_number
from recov_env.core import defaults
from recov_env.envs.chat.transcript import Message
from recov_env.envs.live.env import ToolRecoveryLiveEnv
from recov_env.tasks.live.task import Task

REWARDS = {"return": "payoff", "regret": "regret_reward"}  # their names in an episode's summary


def make_env(arguments: Mapping[str, Any]) -> ToolRecoveryLiveEnv:
    """An env for one rollout of many that run side by side."""
    if isinstance(arguments.get("tools"), Task):
        raise TypeError(
            "rollouts run side by side, and would share this Task's state: give a function that "
            "makes the Task afresh"
        )
    return ToolRecoveryLiveEnv(**arguments)


def openings(
    arguments: Mapping[str, Any], seed: int, episodes: int, first: int = 0
) -> Iterator[dict[str, Any]]:
    """The `info` with which each episode begins."""
    env = make_env(arguments)
    count = whole_number("episodes", episodes, 1, defaults.MOST_LIVE_EPISODES)
    for number in range(first, first + count):
        yield env.reset(seed=seed, options={"episode": number})[1]
    env.close()


def answers(reply: Message, responses: Sequence[Message]) -> list[Message]:
    """A step's responses, for a history that holds the reply just as the model gave it.

    The env also reads calls that are written out in the text. Those have no id to answer.
    """
    if calls := reply.get("tool_calls"):
        pairs = zip(calls, responses, strict=False)
        return [
            {"role": "tool", "tool_call_id": c["id"], "content": r["content"]} for c, r in pairs
        ]
    return [{"role": "user", "content": "\n".join(each["content"] for each in responses)}]
