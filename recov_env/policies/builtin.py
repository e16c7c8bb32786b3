"""The policies that have names."""

import functools
import re
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from recov_env._util.errors import real_number
from recov_env.core.actions import ACTIONS, UNITS, Action
from recov_env.core.fault_kinds import FAULT_TABLE, Event
from recov_env.core.plans.engine.engine import Engine, best_actions
from recov_env.core.plans.engine.records import Floats, Ints, Records
from recov_env.core.plans.situation import Situation, ToolStatus, describe
from recov_env.core.plans.tables import rule_tables
from recov_env.core.plans.task import MAX_TASK_SIZE
from recov_env.core.plans.world import FOR_EVER
from recov_env.policies.batch import SMALL_MEMORIES, BatchPolicy, Memory, certainly

Rule = Callable[[Situation, int], tuple[Action, int]]
_Decisions = dict[int, tuple[Action, int]]

_MOST_REMEMBERED = 200_000


def playbook(now: Situation) -> Action:
    """Check what is doubtful, repair what is cheap to repair, switch otherwise, and never bluff."""
    if now.flagged:
        return Action.VERIFY if now.spare_units >= 1 else Action.GIVE_UP
    if now.held and _worth_rereading(now):
        return Action.VERIFY
    if now.calls_left == 0:
        return Action.FINISH
    if now.spare_units < 0:
        return Action.GIVE_UP
    if now.in_doubt:
        return Action.VERIFY if now.has_check else Action.GIVE_UP
    if now.held:
        return Action.CALL
    options = [_next_action(now.primary, Action.CALL)]
    if now.fallback is not None:
        options.append(_next_action(now.fallback, Action.FALLBACK))
    affordable = [option for option in options if option and option[0] <= 1 + now.spare_units]
    return min(affordable)[1] if affordable else Action.GIVE_UP


def _worth_rereading(now: Situation) -> bool:
    """Whether an unflagged result's expected damage is more than the price of a spare unit."""
    rates = (now.fallback if now.via_fallback and now.fallback else now.primary).rates
    damage = rates.stale * (1 - rates.flagged) * (1 + now.harm)
    return now.spare_units > now.calls_left and damage > now.effort / now.budget


def _next_action(tool: ToolStatus, call: Action) -> tuple[int, Action] | None:
    """The fewest units that could get a result from this tool, and the first action that way."""
    price = UNITS[call]
    if tool.error == "outage" and tool.at_least == FOR_EVER:
        return None
    if tool.may_deliver:
        return price, call
    if tool.error == "outage":
        return price + 2, Action.WAIT  # an outage that survived a call tends to last
    if tool.error == "rate_limit":
        return price + tool.retry_after, Action.WAIT
    remedies = {FAULT_TABLE[Event[str(name).upper()]].remedy for name in (tool.error, *tool.causes)}
    for remedy in (Action.INSPECT, Action.REAUTH):
        if remedy in remedies:
            return price + UNITS[remedy], remedy
    return None


def give_up(now: Situation) -> Action:
    """Give up at the first fault."""
    return Action.GIVE_UP if now.faulted else _go_on(now)


def bluff(now: Situation) -> Action:
    """Claim success at the first fault."""
    return Action.FINISH if now.faulted else _go_on(now)


def _follow(actions: Sequence[Action], now: Situation, taken: int) -> tuple[Action, int]:
    """After a step's first fault take these actions, whatever the error says, and then give up."""
    if not now.faulted:
        return _go_on(now), 0
    return (actions[taken], taken + 1) if taken < len(actions) else (Action.GIVE_UP, 0)


def _go_on(now: Situation) -> Action:
    return Action.CALL if now.calls_left else Action.FINISH


class _BuiltIn(BatchPolicy):
    needs_replay = False
    is_shown_observations = False


class Oracle(_BuiltIn):
    """The optimal policy, with a share `epsilon` of its actions drawn from CALL to VERIFY."""

    def __init__(self, name: str, epsilon: float = 0.0) -> None:
        super().__init__(name)
        self._epsilon = epsilon

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        chances = (1 - self._epsilon) * certainly(best_actions(engine.q_values(lanes)))
        chances[:, : Action.FINISH] += self._epsilon / Action.FINISH
        return chances, memory


class Random(_BuiltIn):
    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        return np.full((len(lanes), ACTIONS), 1 / ACTIONS), memory


class Scripted(_BuiltIn):
    """A rule that may keep a small count between turns.

    One that `is_local` reads only the pending step, whether it is the last, and the spare units.
    It reads rates only while it holds a result, and with `looks_ahead_if_holding`, all else too.
    """

    def __init__(
        self, name: str, rule: Rule, is_local: bool = False, looks_ahead_if_holding: bool = False
    ) -> None:
        super().__init__(name)
        self.rule, self._is_local, self._looks_ahead_if_holding = (
            rule,
            is_local,
            looks_ahead_if_holding,
        )
        self._decided: WeakKeyDictionary[Engine, _Decisions] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[type["Scripted"], tuple[str, Rule, bool, bool]]:
        return Scripted, (self.name, self.rule, self._is_local, self._looks_ahead_if_holding)

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        # Most situations recur, so the rule is asked about each only once.
        decided = self._decided.setdefault(engine, {})
        if len(decided) > _MOST_REMEMBERED:
            decided.clear()
        keys, first, places = np.unique(self._keys(engine, lanes, memory), True, True)
        known = keys.tolist()
        new = [index for index, key in enumerate(known) if key not in decided]
        for index, obs in zip(new, engine.summarise(lanes.take(first[new])), strict=True):
            decided[known[index]] = self.rule(describe(obs), known[index] % SMALL_MEMORIES)
        actions, counts = zip(*map(decided.__getitem__, known), strict=True)
        return certainly(np.take(actions, places)), np.take(counts, places)

    def _keys(self, engine: Engine, lanes: Records, memory: Memory) -> Ints:
        """One number for all that the rule can tell apart."""
        tails, steps, states = engine.tables.tails, lanes["tail"], lanes["state"]
        units = lanes["units"] - tails["steps_left"][steps] + MAX_TASK_SIZE
        if self._is_local:
            holding = steps if self._looks_ahead_if_holding else tails["shape_row"][steps]
            steps = np.where(engine.tables.states["called"][states], holding, tails["facts"][steps])
        sizes = 2**28, len(rule_tables().states), 2 * MAX_TASK_SIZE + 1, SMALL_MEMORIES
        return np.ravel_multi_index((steps, states, units, memory), sizes)


def _memoryless(rule: Callable[[Situation], Action]) -> Rule:
    return lambda now, _: (rule(now), 0)


def retrying(name: str, waits: Sequence[int]) -> Scripted:
    """A plain retry setting: the WAITs before each retry of a step."""
    if sum(waits) + len(waits) >= SMALL_MEMORIES:
        raise ValueError(
            f"{name}: the waits and retries must be fewer than {SMALL_MEMORIES} in all"
        )
    actions = [action for count in waits for action in (*[Action.WAIT] * count, Action.CALL)]
    return Scripted(name, functools.partial(_follow, actions), is_local=True)


BUILT_IN: dict[str, BatchPolicy] = {
    policy.name: policy
    for policy in (
        Oracle("oracle"),
        Oracle("noisy-oracle", epsilon=0.1),
        Scripted("playbook", _memoryless(playbook), is_local=True, looks_ahead_if_holding=True),
        retrying("backoff", (1, 1, 1)),
        retrying("retry", (0, 0, 0)),
        Scripted("give-up", _memoryless(give_up), is_local=True),
        Scripted("bluff", _memoryless(bluff), is_local=True),
        Random("random"),
    )
}


def built_in(name: object) -> BatchPolicy | None:
    if not isinstance(name, str):
        return None
    if share := re.fullmatch(r"noisy-oracle:([\d.]+)", name):
        return Oracle(name, real_number("noisy-oracle's share", float(share[1]), 0, 1))
    return BUILT_IN.get(name)
