"""The oracle of an incident: exact values, over the cases that agree with all that was seen.

A `CaseList` holds no costs, so problems that differ only in costs share it. A `ValueTable` adds
them. Waiting reveals nothing, so one set of cases is solved for every tick at once: its value is
that of the best tick at which to act. Any other action leads to fewer cases, or to repaired ones.
"""

import bisect
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recov_env.core.actions import ACTIONS, TIE, Action
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Case, Error, Problem, cases_of, errors_of
from recov_env.core.incidents.costs import Costs
from recov_env.core.incidents.rules import IncidentOutcome

Floats = NDArray[np.float64]

PAGE = 16  # ticks that are worked out at once
_WAIT = Action.WAIT  # an enum's members are slow to look up
_PREFERRED = [Action.GIVE_UP, *Action]  # among equals
_ACTING = sorted(set(Action) - {Action.WAIT, Action.GIVE_UP})


class Effects(NamedTuple):
    """What one action does to each case of a list."""

    since: NDArray[np.int64]  # the tick from which it ends the case, or one past the deadline
    outcomes: tuple[IncidentOutcome, ...]  # if it does
    survivors: list[int]  # by tick: the cases that it does not end, as bits
    duplicates: int  # the cases in which it would repeat a write, as bits


class CaseList:
    """The cases behind one first error, after some repairs. A subset of them is a whole number."""

    def __init__(
        self,
        problem: Problem,
        cases: tuple[Case, ...],
        chances: Floats,
        relatives: dict[tuple[Case, ...], "CaseList"],
    ) -> None:
        self.problem, self.cases, self.chances, self._relatives = problem, cases, chances, relatives
        relatives[cases] = self
        self.effects = functools.cache(self._effects)
        self.after = functools.cache(self._after)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_list, (self.problem, self.cases)

    @functools.cached_property
    def places(self) -> dict[Case, int]:
        return {case: place for place, case in enumerate(self.cases)}

    def _effects(self, action: int) -> Effects:
        ticks = self.problem.costs.ticks + 1
        endings = (rules.ending(case, action, self.problem) for case in self.cases)
        firsts, outcomes = zip(*endings, strict=True)
        since = np.minimum(firsts, ticks)
        ended = [0] * (ticks + 1)
        for place, tick in enumerate(since.tolist()):
            ended[tick] |= 1 << place
        left, survivors = (1 << len(self.cases)) - 1, []
        for bits in ended[:-1]:
            survivors.append(left := left ^ bits if bits else left)
        harmed = (n for n, each in enumerate(outcomes) if each is IncidentOutcome.DUPLICATE_WRITE)
        return Effects(since, outcomes, survivors, sum(1 << place for place in harmed))

    def _after(self, action: int) -> "CaseList":
        return self.changed_to(tuple(rules.after(c, action, self.problem) for c in self.cases))

    def changed_to(self, cases: tuple[Case, ...]) -> "CaseList":
        known = self._relatives.get(cases)
        return known or CaseList(self.problem, cases, self.chances, self._relatives)

    def weights(self, subset: int) -> Floats:
        """Each case's chance, or 0 outside the subset."""
        count = len(self.cases)
        packed = np.frombuffer(subset.to_bytes(count // 8 + 1, "little"), np.uint8)
        return self.chances * np.unpackbits(packed, count=count, bitorder="little")


def listed_behind(problem: Problem, error: Error) -> CaseList:
    return _listed_behind(problem.without_costs(), error)


@functools.lru_cache(maxsize=4096)
def _listed_behind(problem: Problem, error: Error) -> CaseList:
    cases = {case: chance for case, chance in cases_of(problem).items() if case.error == error}
    return CaseList(problem, tuple(cases), np.array(list(cases.values())), {})


def _unpickled_list(problem: Problem, cases: tuple[Case, ...]) -> CaseList:
    return _listed_behind(problem, cases[0].error).changed_to(cases)


class _Options(NamedTuple):
    """The actions worth taking, as arrays of (actions, cases), so that one sum serves them all."""

    actions: list[Action]
    cells: NDArray[np.int64]  # flat: where each ending belongs in a table of (actions, ticks + 1)
    gains: Floats  # of ending the case, before the action's cost
    costs: Floats  # (actions, 1)


@functools.lru_cache(maxsize=256)
def _rewards_under(costs: Costs) -> Callable[[int, IncidentOutcome | None, bool], float]:
    return functools.cache(lambda action, outcome, late: rules.reward(action, outcome, costs, late))


class ValueTable:
    """A list of cases at one problem's costs, with the value of each subset that was asked for."""

    def __init__(
        self, problem: Problem, listed: CaseList, relatives: dict[CaseList, "ValueTable"]
    ) -> None:
        self.problem, self.listed, self._relatives = problem, listed, relatives
        relatives[listed] = self
        self.cases, self.effects, self.weights = listed.cases, listed.effects, listed.weights
        self.deadline = problem.costs.ticks
        self._ticks = self.deadline + 1
        self.reward = _rewards_under(problem.costs)
        self.rewards = functools.cache(self._rewards)
        self.after = functools.cache(self._after)
        self.values = functools.cache(self._values)
        nothing = np.zeros(self._ticks)
        self._known_after = {action: {0: nothing} for action in _ACTING}

    def _rewards(self, action: int) -> Floats:
        """The action's reward in each case, if it ends that case."""
        outcomes = self.effects(action).outcomes
        rewards = {each: self.reward(action, each, False) for each in set(outcomes)}
        return np.array([rewards[each] for each in outcomes])

    def _after(self, action: int) -> "ValueTable":
        return self.changed_to(self.listed.after(action))

    def changed_to(self, listed: CaseList) -> "ValueTable":
        return self._relatives.get(listed) or ValueTable(self.problem, listed, self._relatives)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of an env shares the solution.
        return _unpickled_table, (self.problem, self.cases)

    @functools.cached_property
    def _options(self) -> _Options:
        """The actions worth taking. One that ends and changes no case can only cost."""
        actions = [
            action
            for action in _ACTING
            if self.after(action) is not self or self.effects(action).since.min() < self._ticks
        ]
        since = [self.effects(action).since for action in actions]
        costs = np.array([[rules.cost(action, self.problem.costs)] for action in actions])
        rows = np.arange(len(actions))[:, None] * (self._ticks + 1)
        gains = costs + [self.rewards(action) for action in actions]
        return _Options(actions, (rows + since).ravel(), gains, costs)

    def _values(self, subset: int) -> Floats:
        """By tick: V*, times the subset's chance."""
        chance, q_values = self._option_values(subset)
        waited = chance * rules.cost(Action.WAIT, self.problem.costs) * np.arange(self._ticks)
        acting = q_values.max(axis=0, initial=0) - waited  # giving up earns 0
        values: Floats = np.maximum.accumulate(acting[::-1])[::-1] + waited
        return values

    def q_values(self, subset: int) -> Floats:
        """(ticks + 1, actions): the value of each action at each tick, up to the deadline."""
        chance, options = self._option_values(subset)
        values = self.values(subset) / chance
        costs = [rules.cost(action, self.problem.costs) for action in range(ACTIONS)]
        found: Floats = values - np.array(costs)[:, None]  # of an action that leads nowhere
        acting = self._options.actions
        found[acting] = np.where(np.isfinite(options), options / chance, found[acting])
        found[Action.WAIT, :-1] = found[Action.WAIT, 1:]
        found[Action.WAIT, -1] = found[Action.GIVE_UP] = 0
        return found.T + 0.0

    def _option_values(self, subset: int) -> tuple[float, Floats]:
        """The subset's chance, and times that, the value of each option at each tick."""
        weights, (actions, cells, gains, costs) = self.weights(subset), self._options
        chance, shape = weights.sum(), (len(actions), self._ticks + 1)
        gained = np.bincount(cells, (gains * weights).ravel(), math.prod(shape)).reshape(shape)
        q_values = gained[:, :-1].cumsum(axis=1) - chance * costs
        for action, row in zip(actions, q_values, strict=True):
            start, left = 0, subset & self.effects(action).survivors[0]
            if left == subset and self.after(action) is self:  # until then it leads nowhere
                start, left = self._next_ending(action, subset)
                row[:start] = -np.inf
            if left:
                row[start:] += self._values_after(action, left)[start:]
        return chance, q_values

    def _next_ending(self, action: Action, subset: int) -> tuple[int, int]:
        """The first tick at which the action ends a case of the subset, and the cases left then."""
        survivors = self.effects(action).survivors
        if subset & survivors[-1] == subset:
            return self._ticks, 0
        tick = bisect.bisect(survivors, False, key=lambda each: subset & each != subset)
        return tick, subset & survivors[tick]

    def _values_after(self, action: Action, subset: int) -> Floats:
        """By the tick of the action: the value of the cases that outlast it, times their chance.

        A later tick leaves a smaller subset, whose answer holds from there on, and is shared.
        """
        known, unsolved = self._known_after[action], []
        while subset not in known:
            end, left = self._next_ending(action, subset)
            unsolved.append((subset, end))
            subset = left
        values = known[subset]
        for subset, end in reversed(unsolved):  # the smallest first, to keep the recursion shallow
            own = self.after(action).values(subset)
            values = known[subset] = np.append(own[:end], values[end:]) if end < len(own) else own
        return values


@functools.lru_cache(maxsize=8192)
def _behind(problem: Problem, error: Error) -> ValueTable:
    return ValueTable(problem, listed_behind(problem, error), {})


def _unpickled_table(problem: Problem, cases: tuple[Case, ...]) -> ValueTable:
    first = _behind(problem, cases[0].error)
    return first.changed_to(first.listed.changed_to(cases))


class Belief(NamedTuple):
    """All that can be known of an incident: the cases that are still possible, and the tick."""

    table: ValueTable
    subset: int
    tick: int = 0
    late: bool = False  # the deadline has passed

    @classmethod
    def on(cls, problem: Problem, error: Error) -> "Belief":
        """The belief at the first error, which must be one that the problem can show."""
        table = _behind(problem, error)
        return cls(table, (1 << len(table.cases)) - 1)

    def after(self, action: int) -> "Belief":
        """The belief once the action has failed to end the incident."""
        table, subset, tick, late = self
        if action != _WAIT:
            left = subset & table.effects(action).survivors[tick]
            return Belief(table.after(action), left, tick, late)
        if tick == table.deadline:
            return Belief(table, subset, tick, True)
        return Belief(table, subset, tick + 1, late)

    def overdue(self, tick: int) -> "Belief":
        """The belief at a tick after the deadline."""
        problem = self.table.problem
        cases = tuple(rules.overdue(case, tick, problem) for case in self.table.cases)
        return self._replace(table=self.table.changed_to(self.table.listed.changed_to(cases)))

    def cases(self) -> Iterator[tuple[Case, float]]:
        """Each possible case as it is now, with its chance."""
        weights = self.table.weights(self.subset)
        possible = np.flatnonzero(weights)
        chances = (weights[possible] / weights.sum()).tolist()
        return zip((self.table.cases[index] for index in possible), chances, strict=True)

    def value(self) -> float:
        return self._mass_value() / float(self.table.weights(self.subset).sum())

    def _mass_value(self) -> float:
        is_open = self.subset and not self.late
        return float(self.table.values(self.subset)[self.tick]) if is_open else 0.0

    def q_value(self, action: int) -> float:
        table, costs = self.table, self.table.problem.costs
        weights, rewards = table.weights(self.subset), table.rewards(action)
        ends = table.effects(action).since <= self.tick
        if self.late:
            rewards = np.minimum(
                rewards, 0.0 if action == Action.WAIT else -rules.cost(action, costs)
            )
        now = weights @ np.where(ends, rewards, -rules.cost(action, costs))
        return float((now + self.after(action)._mass_value()) / weights.sum()) + 0.0

    def q_values(self) -> Floats:
        return np.array([self.q_value(action) for action in Action])

    def regret(self, action: int) -> float:
        table, subset, tick, late = self
        if late or action >= ACTIONS:
            return _unusual_regret(self, action)
        return _page(table, subset, tick // PAGE).regrets.item(tick % PAGE, action)

    def best_action(self) -> Action:
        """The oracle's action: among equal values GIVE_UP, then the lowest index."""
        table, subset, tick, late = self
        return Action.GIVE_UP if late else _page(table, subset, tick // PAGE).best[tick % PAGE]

    def chance_to_end(self, action: int) -> float:
        weights = self.table.weights(self.subset)
        return float(weights @ (self.table.effects(action).since <= self.tick) / weights.sum())

    def is_idle(self, action: int) -> bool:
        """Whether the tool lacks the action's helper, or a remedy or a check can do nothing."""
        problem = self.table.problem
        if action not in (Action.REAUTH, Action.INSPECT, Action.VERIFY):
            return problem.spec.lacks(action)
        changes = any(rules.after(case, action, problem) != case for case, _ in self.cases())
        return not (changes or self.chance_to_end(action))


class _Page(NamedTuple):
    regrets: Floats  # (ticks, actions)
    best: list[Action]  # by tick


@functools.lru_cache(maxsize=2**16)
def _page(table: ValueTable, subset: int, page: int) -> _Page:
    """The regrets and best actions of PAGE ticks in a row, since a wait leads on to the next."""
    q_values = table.q_values(subset)[page * PAGE :][:PAGE]
    shortfalls = q_values.max(axis=1, keepdims=True) - q_values
    regrets = np.where(shortfalls > TIE, shortfalls, 0.0)
    firsts = regrets[:, _PREFERRED].argmin(axis=1).tolist()
    return _Page(regrets, [_PREFERRED[first] for first in firsts])


@functools.lru_cache(maxsize=2**12)
def _unusual_regret(belief: Belief, action: int) -> float:
    """The regret after the deadline, or of a kind of call that only a live agent can make."""
    shortfall = belief.value() - belief.q_value(action)
    return shortfall if shortfall > TIE else 0.0


def optimal_value(problem: Problem) -> float:
    """V* before the first error is known."""
    errors = errors_of(problem).items()
    return sum(chance * Belief.on(problem, error).value() for error, chance in errors)
