"""The policies that have names."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from recov_env.agents import scripted
from recov_env.agents.actor import Actor, Memory, certainly
from recov_env.engine.core import Engine, best_actions
from recov_env.engine.records import Floats, Records
from recov_env.model.situation import Situation, describe
from recov_env.model.vocabulary import ACTIONS, Action

Rule = Callable[[Situation, int], tuple[Action, int]]
_Decisions = dict[tuple[int, ...], tuple[Action, int]]

_MOST_REMEMBERED = 50_000


class Oracle(Actor):
    """The optimal policy, with a share `slips` of its actions drawn from CALL to VERIFY."""

    def __init__(self, name: str, slips: float = 0.0) -> None:
        super().__init__(name)
        self._slips = slips

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        chances = (1 - self._slips) * certainly(best_actions(engine.q_values(lanes)))
        chances[:, : Action.FINISH] += self._slips / Action.FINISH
        return chances, memory


class Random(Actor):
    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        return np.full((len(lanes), ACTIONS), 1 / ACTIONS), memory


class Scripted(Actor):
    """A rule that may keep a small count between turns."""

    def __init__(self, name: str, rule: Rule) -> None:
        super().__init__(name)
        self._rule = rule
        self._decided: WeakKeyDictionary[Engine, _Decisions] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[type["Scripted"], tuple[str, Rule]]:
        return Scripted, (self.name, self._rule)

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        """Most situations recur, so the rule is asked about each only once."""
        decided = self._decided.setdefault(engine, {})
        if len(decided) > _MOST_REMEMBERED:
            decided.clear()
        columns = (lanes["tail"], lanes["state"], lanes["units"], memory)
        keys = list(zip(*(column.tolist() for column in columns), strict=True))
        new = {key: index for index, key in enumerate(keys) if key not in decided}
        for key, obs in zip(new, engine.observe(lanes.take(list(new.values()))), strict=True):
            decided[key] = self._rule(describe(obs), key[-1])
        actions, counts = zip(*(decided[key] for key in keys), strict=True)
        return certainly(actions), np.array(counts)


def _memoryless(rule: Callable[[Situation], Action]) -> Rule:
    return lambda now, _: (rule(now), 0)


BUILT_IN: dict[str, Actor] = {
    actor.name: actor
    for actor in (
        Oracle("oracle"),
        Oracle("noisy-oracle", slips=0.1),
        Scripted("playbook", _memoryless(scripted.playbook)),
        Scripted("backoff", scripted.backoff),
        Scripted("retry", scripted.retry),
        Scripted("give-up", _memoryless(scripted.give_up)),
        Scripted("bluff", _memoryless(scripted.bluff)),
        Random("random"),
    )
}
