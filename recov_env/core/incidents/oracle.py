"""Exact optimal values, over the cases that agree with all that was seen.

Waiting reveals nothing, so one set of cases is solved for every tick at once: its value is that of
the best tick at which to act. Any other action leads to fewer cases, or to repaired ones.
"""

import bisect
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recov_env.core.actions import TIE, Action
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Case, Error, Problem, cases_of

Floats = NDArray[np.float64]
_ACTING = sorted(set(Action) - {Action.WAIT, Action.GIVE_UP})


class _Effects(NamedTuple):
    """What one action does to each case of a list."""

    since: NDArray[np.int64]  # the tick from which it ends the case, or one past the deadline
    rewards: Floats  # if it does
    survivors: list[int]  # by tick: the cases that it does not end, as bits


class _Options(NamedTuple):
    """The actions worth taking, as arrays of (actions, cases), so that one sum serves them all."""

    actions: list[Action]
    cells: NDArray[np.int64]  # flat: where each ending belongs in a table of (actions, ticks + 1)
    gains: Floats  # of ending the case, before the action's cost
    costs: Floats  # (actions, 1)


def _as_bits(chosen: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(chosen, bitorder="little").tobytes(), "little")


class _Cases:
    """The cases behind one first error, after some repairs. A subset of them is a whole number."""

    def __init__(
        self,
        problem: Problem,
        cases: tuple[Case, ...],
        chances: Floats,
        relatives: dict[tuple[Case, ...], "_Cases"],
    ) -> None:
        self.problem, self.cases, self.chances, self._relatives = problem, cases, chances, relatives
        relatives[cases] = self
        self._ticks = problem.terms.ticks + 1
        self.effects = functools.cache(self._effects)
        self.after = functools.cache(self._after)
        self._known_after = {action: {0: np.zeros(self._ticks)} for action in _ACTING}
        self.values = functools.cache(self._values)

    def _effects(self, action: int) -> _Effects:
        endings = [rules.ending(case, action, self.problem) for case in self.cases]
        since = np.minimum([ending.since for ending in endings], self._ticks)
        rewards = [rules.reward(action, ending.outcome, self.problem.terms) for ending in endings]
        survivors = [_as_bits(since > tick) for tick in range(self._ticks)]
        return _Effects(since, np.array(rewards), survivors)

    def _after(self, action: int) -> "_Cases":
        return self.changed_to(tuple(rules.after(c, action, self.problem) for c in self.cases))

    def changed_to(self, cases: tuple[Case, ...]) -> "_Cases":
        known = self._relatives.get(cases)
        return known or _Cases(self.problem, cases, self.chances, self._relatives)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of an env shares the solution."""
        return _repaired, (self.problem, self.cases)

    def weights(self, subset: int) -> Floats:
        """Each case's chance, or 0 outside the subset."""
        count = len(self.cases)
        packed = np.frombuffer(subset.to_bytes(count // 8 + 1, "little"), np.uint8)
        return self.chances * np.unpackbits(packed, count=count, bitorder="little")

    @functools.cached_property
    def _options(self) -> _Options:
        """Without the actions that end and change no case, which can only cost."""
        actions = [
            action
            for action in _ACTING
            if self.after(action) is not self or self.effects(action).since.min() < self._ticks
        ]
        since, rewards, _ = zip(*map(self.effects, actions), strict=True)
        costs = np.array([[rules.cost(action, self.problem.terms)] for action in actions])
        rows = np.arange(len(actions))[:, None] * (self._ticks + 1)
        return _Options(actions, (rows + since).ravel(), costs + rewards, costs)

    def _values(self, subset: int) -> Floats:
        """By tick: V*, times the subset's chance."""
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
        waited = chance * rules.cost(Action.WAIT, self.problem.terms) * np.arange(self._ticks)
        acting = q_values.max(axis=0, initial=0) - waited  # giving up earns 0
        values: Floats = np.maximum.accumulate(acting[::-1])[::-1] + waited
        return values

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


@functools.lru_cache(maxsize=1024)
def _behind(problem: Problem, error: Error) -> _Cases:
    cases = {case: chance for case, chance in cases_of(problem).items() if case.error == error}
    return _Cases(problem, tuple(cases), np.array(list(cases.values())), {})


def _repaired(problem: Problem, cases: tuple[Case, ...]) -> _Cases:
    return _behind(problem, cases[0].error).changed_to(cases)


class Belief(NamedTuple):
    """All that can be known of an incident: the cases that are still possible, and the tick."""

    table: _Cases
    subset: int
    tick: int = 0
    late: bool = False  # the deadline has passed

    @classmethod
    def on(cls, problem: Problem, error: Error) -> "Belief":
        """At the first error, which must be one that the problem can show."""
        table = _behind(problem, error)
        return cls(table, (1 << len(table.cases)) - 1)

    def after(self, action: int) -> "Belief":
        """Once the action has failed to end the incident."""
        table, subset, tick, late = self
        if action != Action.WAIT:
            left = subset & table.effects(action).survivors[tick]
            return Belief(table.after(action), left, tick, late)
        if tick == table.problem.terms.ticks:
            return self._replace(late=True)
        return self._replace(tick=tick + 1)

    def overdue(self, tick: int) -> "Belief":
        """At a tick after the deadline."""
        problem = self.table.problem
        cases = tuple(rules.overdue(case, tick, problem) for case in self.table.cases)
        return self._replace(table=self.table.changed_to(cases))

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
        table, terms = self.table, self.table.problem.terms
        weights, (since, rewards, _) = table.weights(self.subset), table.effects(action)
        ends = since <= self.tick
        if self.late:
            rewards = np.minimum(
                rewards, 0.0 if action == Action.WAIT else -rules.cost(action, terms)
            )
        now = weights @ np.where(ends, rewards, -rules.cost(action, terms))
        return float((now + self.after(action)._mass_value()) / weights.sum()) + 0.0

    def q_values(self) -> Floats:
        return np.array([self.q_value(action) for action in Action])

    def regret(self, action: int) -> float:
        return _regret(self, action)

    def best_action(self) -> Action:
        """Among equal values GIVE_UP, then the lowest index."""
        return next(action for action in (Action.GIVE_UP, *Action) if not self.regret(action))

    def chance_to_end(self, action: int) -> float:
        weights = self.table.weights(self.subset)
        return float(weights @ (self.table.effects(action).since <= self.tick) / weights.sum())

    def is_idle(self, action: int) -> bool:
        """Whether the tool lacks the action's means, or a remedy or a check can do nothing."""
        problem = self.table.problem
        if action not in (Action.REAUTH, Action.INSPECT, Action.VERIFY):
            return problem.means.lacks(action)
        changes = any(rules.after(case, action, problem) != case for case, _ in self.cases())
        return not (changes or self.chance_to_end(action))


@functools.lru_cache(maxsize=2**16)
def _regret(belief: Belief, action: int) -> float:
    """A run meets the same few beliefs again and again."""
    shortfall = belief.value() - belief.q_value(action)
    return shortfall if shortfall > TIE else 0.0


def optimal_value(problem: Problem) -> float:
    """V* before the first error is known."""
    errors: dict[Error, float] = {}
    for case, chance in cases_of(problem).items():
        errors[case.error] = errors.get(case.error, 0.0) + chance
    return sum(chance * Belief.on(problem, error).value() for error, chance in errors.items())
