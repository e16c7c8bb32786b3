"""The cases behind one first error, and what each action does to them.

Costs play no part here, so problems that differ only in their costs share these lists.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Case, Error, Problem, cases_of
from recov_env.core.incidents.rules import IncidentOutcome

Floats = NDArray[np.float64]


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
        return _repaired, (self.problem, self.cases)

    @functools.cached_property
    def places(self) -> dict[Case, int]:
        return {case: place for place, case in enumerate(self.cases)}

    def _effects(self, action: int) -> Effects:
        ticks = self.problem.terms.ticks + 1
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


def _repaired(problem: Problem, cases: tuple[Case, ...]) -> CaseList:
    return _listed_behind(problem, cases[0].error).changed_to(cases)
