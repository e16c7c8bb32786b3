"""The noise and the budget of a cell."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from recov_env._util.errors import one_of, real_number, whole_number
from recov_env.core import defaults
from recov_env.core.fault_kinds import EVENT_NAMES, FAULTS
from recov_env.core.noise import Noise
from recov_env.core.noise_files import load_noise

MIXED = "mixed"

_KINDS = tuple(EVENT_NAMES[fault] for fault in FAULTS)
_LEVELS = (0.05, 0.1, 0.2, 0.3, 0.45, 0.6)
_BUDGETS = (8, 30)


class Condition(NamedTuple):
    noise: float
    fault: str = MIXED  # or the one kind that takes the whole level
    budget: int | None = None

    def profile(self) -> Noise:
        return load_noise(self.noise if self.fault == MIXED else {self.fault: self.noise})

    def label(self) -> str:
        return f"{self.fault} {self.noise:g}" + (f", budget {self.budget}" if self.budget else "")


def conditions(
    levels: Sequence[float], faults: Sequence[str], budgets: Sequence[int]
) -> list[Condition]:
    """Every combination of those given, or by default each dimension varied on its own."""
    if not (levels or faults or budgets):
        return [
            *(Condition(level) for level in _LEVELS),
            *(Condition(defaults.NOISE, kind) for kind in _KINDS),
            *(Condition(defaults.NOISE, budget=budget) for budget in _BUDGETS),
        ]
    units: list[int | None] = [whole_number("budget", budget, 1) for budget in budgets]
    combinations = itertools.product(
        [real_number("noise", level, 0, 1) for level in levels] or [defaults.NOISE],
        [one_of("fault", fault, (MIXED, *_KINDS)) for fault in faults] or [MIXED],
        units or [None],
    )
    return list(dict.fromkeys(itertools.starmap(Condition, combinations)))
