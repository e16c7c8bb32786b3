"""Single decisions: a prompt is one turn of an episode, and the oracle prices each reply."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from recov_env.core.actions import Action
from recov_env.core.plans.engine.records import Floats, Ints
from recov_env.envs.chat.config import ChatConfig
from recov_env.evaluation.plans.rollouts import play
from recov_env.policies.builtin import Oracle
from recov_env.policies.llm.decision import Prompt, decision_messages
from recov_env.training.grpo.rewards import FIRST_EPISODE, decision_regret, replayed

_VISITOR = Oracle("visitor", epsilon=0.25)  # so that states after a mistake are among the prompts
_FINISHING = 1 / 3  # of the prompts


def _chances(best: Ints) -> Floats:
    """Of drawing each turn, given its best action.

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
        """A confined completion is only the start of a name, so `choice` has the whole of it."""

        @functools.cache
        def reward(number: int, before: tuple[int, ...], reply: str) -> float:
            return 0.0 - decision_regret(replayed(self._config, self._seed, number, before), reply)

        replies = choice or [messages[-1].get("content") or "" for messages in completions]
        return list(map(reward, episode, map(tuple, actions), replies))
