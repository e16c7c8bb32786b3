"""A set of tasks, cut into tails: a step together with all the steps after it, under one budget.

Values and observations depend on nothing else of a task, so tasks that end alike share tails.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recov_env.core.noise import Rates
from recov_env.core.plans.world import Shape

Rows = NDArray[np.int64]

NONE = -1


class Plan(NamedTuple):
    """A task as the rules see it."""

    shapes: tuple[Shape, ...]
    budget: int


class Tails(NamedTuple):
    shapes: list[Shape]  # each once
    profiles: list[Rates]  # each once
    profile_rows: Rows  # (shape, slot) -> into `profiles`, or NONE
    first: Rows  # task -> tail
    # For each tail. One comes after the tail that follows it.
    shape_rows: Rows
    following: Rows  # the next step's tail, or NONE
    steps_left: Rows
    budgets: Rows
    most_units: Rows  # that can be left when it is reached

    @classmethod
    def of(cls, plans: Iterable[Plan]) -> Self:
        shapes: dict[Shape, int] = {}
        known: dict[tuple[int, int, int, int], int] = {}
        first: list[int] = []
        most_units: dict[int, int] = {}
        for plan, budget in plans:
            tail = NONE
            for steps_left, shape in enumerate(reversed(plan), 1):
                row = shapes.setdefault(shape, len(shapes))
                tail = known.setdefault((row, tail, steps_left, budget), len(known))
                earlier_steps = len(plan) - steps_left  # each has cost a unit at least
                most_units[tail] = max(most_units.get(tail, 0), budget - earlier_steps)
            first.append(tail)
        profiles: dict[Rates, int] = {}
        profile_rows = [
            [profiles.setdefault(rates, len(profiles)) if rates else NONE for rates in tools]
            for tools in ((shape.primary, shape.fallback) for shape in shapes)
        ]
        columns = (profile_rows, first, *zip(*known, strict=True), list(most_units.values()))
        return cls(list(shapes), list(profiles), *map(np.array, columns))

    def ahead(self, count: int) -> Rows:
        """The shape rows of each tail's first `count` steps, and NONE past its end."""
        tails = [np.arange(len(self.following))]
        while len(tails) < count:
            tails.append(np.where(tails[-1] == NONE, NONE, self.following[tails[-1]]))
        chains = np.column_stack(tails)
        return np.where(chains == NONE, NONE, self.shape_rows[chains])
