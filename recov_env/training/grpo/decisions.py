"""What a reply costs, and single decisions, where a prompt is one turn of an episode."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from recov_env.core.actions import Action
from recov_env.core.plans.engine.records import Floats, Ints
from recov_env.envs.chat.config import ChatConfig
from recov_env.envs.chat.conversation import Conversation
from recov_env.evaluation.plans.rollouts import play
from recov_env.policies.builtin import Oracle
from recov_env.policies.llm.decision import Prompt, decision_messages, read_choice

FIRST_EPISODE = 2**32  # far from those that an evaluation plays, even where tasks have no split

_VISITOR = Oracle("visitor", epsilon=0.25)  # so that states after a mistake are among the prompts
_FINISHING = 1 / 3  # of the prompts


def replayed(
    config: ChatConfig, seed: int, episode: int, actions: Iterable[int] = ()
) -> Conversation:
    conversation = Conversation(config, config.settings.engine.begin(seed, episode))
    for action in actions:
        _take(conversation, Action(action))
    return conversation


def _decision_regret(conversation: Conversation, reply: str) -> float:
    """Acts on the reply, and gives its regret: that of the worst action if it names none.

    The regret of a wasted unit assumes that an oracle plays on, and would make refusing nearly the
    best reply to every prompt.
    """
    if (action := read_choice(reply)) is None:
        values = conversation.chat_config.settings.engine.q_values(conversation.lanes)
        return float(values.max() - values.min())
    _take(conversation, action)
    return conversation.turns[-1].transition.regret


def settled_regret(conversation: Conversation) -> float:
    """The episode's regret, after giving up if it has not ended.

    Regrets that are only summed until a cut leave out all that the rest would have cost, and so
    pay a model for stopping early.
    """
    if not conversation.ended:
        _take(conversation, Action.GIVE_UP)
    return conversation.turns[-1].transition.episode_regret


def _take(conversation: Conversation, action: Action) -> None:
    conversation.say(conversation.resolver.call_for(action).to_json())


def _chances(best: Ints) -> Floats:
    """The chance of drawing each turn, given its best action.

    Most turns just need a call, and a model that meets little else stops trying the other actions
    before it has learnt when they are right. FINISH goes first, as it is ruinous anywhere else.
    """
    finishes = best == Action.FINISH
    weights = np.where(finishes, 0, np.bincount(best)[best] ** -0.5)
    weights = np.where(
        finishes, _FINISHING / max(1, finishes.sum()), (1 - _FINISHING) * weights / weights.sum()
    )
    chances: Floats = weights / weights.sum()
    return chances


class SingleDecisions:
    """TRL's dataset and reward, where each prompt is one turn of an episode."""

    def __init__(self, config: ChatConfig, seed: int, prompt: Prompt) -> None:
        self._config, self._seed, self._prompt = config, seed, prompt

    def rows(self, count: int) -> list[dict[str, Any]]:
        """A sample of the turns of `count` episodes."""
        numbers = range(FIRST_EPISODE, FIRST_EPISODE + count)
        played = play(self._config.settings.engine, _VISITOR, self._seed, numbers)
        owners, chances = played.owners(), _chances(played.turns["best"])
        drawn = np.random.default_rng(self._seed).choice(len(owners), count, p=chances)
        starts = np.searchsorted(owners, owners[drawn])
        return [
            self._row(numbers[owners[turn]], played.turns["action"][start:turn].tolist())
            for start, turn in zip(starts, drawn, strict=True)
        ]

    def _row(self, episode: int, actions: list[int]) -> dict[str, Any]:
        conversation = replayed(self._config, self._seed, episode, actions)
        messages = decision_messages(conversation, prompt=self._prompt)
        return {"prompt": messages, "episode": episode, "actions": actions}

    def minus_regret(
        self,
        completions: Sequence[Any],
        episode: Sequence[int],
        actions: Sequence[list[int]],
        choice: Sequence[str] | None = None,
        **_: object,
    ) -> list[float]:
        """Each reply's reward. A confined one is only the start of a name, which `choice` has."""

        @functools.cache
        def reward(number: int, before: tuple[int, ...], reply: str) -> float:
            return 0.0 - _decision_regret(replayed(self._config, self._seed, number, before), reply)

        replies = choice or [messages[-1].get("content") or "" for messages in completions]
        return list(map(reward, episode, map(tuple, actions), replies))
