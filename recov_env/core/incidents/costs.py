"""What recovery costs, and what a tool has to recover with."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypedDict

from recov_env._util.errors import real_number, unknown
from recov_env.core.actions import Action

ToolEffect = Literal["read", "write", "idempotent", "keyed"]

MOST_TICKS = 600
MOST_CALLS = 50  # in one incident
SECOND = 10**9  # time is kept in whole nanoseconds, so that ten sleeps of 0.1 s make a second
_LARGEST = 1e6


def nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND)


class CostArguments(TypedDict, total=False):
    deadline: float
    tick: float
    time_cost: float
    call_cost: float
    fallback_cost: float
    harm: float


@dataclass(frozen=True)
class Costs:
    """The deadline and the costs. A delivery is worth 1."""

    deadline: float = 60.0  # seconds from the first error
    tick: float = 1.0  # seconds that one WAIT passes
    time_cost: float = 0.25  # of waiting until the deadline
    call_cost: float = 0.02
    fallback_cost: float = 0.15
    harm: float = 3.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = 0 if name in ("time_cost", "harm") else 1e-6
            object.__setattr__(self, name, real_number(name, value, least, _LARGEST))
        if not 1 <= self.ticks <= MOST_TICKS or abs(self.deadline / self.tick - self.ticks) > 1e-6:
            raise ValueError(
                f"deadline must be a whole number of ticks from 1 to {MOST_TICKS}, and "
                f"{self.deadline:g} s is {self.deadline / self.tick:g} ticks of {self.tick:g} s"
            )

    @classmethod
    def of(cls, arguments: CostArguments) -> Self:
        for name in arguments:
            if name not in CostArguments.__annotations__:
                raise TypeError(unknown("argument", name, CostArguments.__annotations__))
        return cls(**arguments)

    @classmethod
    def fitted(cls, arguments: CostArguments) -> Self:
        """Costs for any positive deadline, with the tick changed just enough to divide it."""
        deadline = real_number("deadline", arguments.get("deadline", cls.deadline), 1e-6)
        deadline = min(deadline, _LARGEST)
        usual = cls.tick if deadline == int(deadline) else min(cls.tick, deadline / 10)
        tick = real_number("tick", arguments.get("tick", usual), 1e-6, _LARGEST)
        ticks = min(max(1, math.ceil(deadline / tick - 1e-6)), MOST_TICKS, int(deadline / 1e-6))
        return cls.of(arguments | {"deadline": deadline, "tick": deadline / ticks})

    @property
    def ticks(self) -> int:
        return round(self.deadline / self.tick)

    def ticks_in(self, seconds: float) -> int:
        """The ticks in that many seconds, rounded up."""
        return -(-nanoseconds(seconds) // nanoseconds(self.tick))


class ToolSpec(NamedTuple):
    """All that matters of a tool: its effect, its helper tools, and how late it can write."""

    effect: ToolEffect
    fallback: bool = False
    check: bool = False
    reauth: bool = False
    inspect: bool = False
    settles_within: float | None = None  # seconds

    @property
    def can_duplicate(self) -> bool:
        return self.effect in ("write", "keyed")

    def lacks(self, action: int) -> bool:
        return action in _HELPERS and not getattr(self, _HELPERS[action])


_HELPERS: dict[int, str] = {
    Action.FALLBACK: "fallback",
    Action.VERIFY: "check",
    Action.REAUTH: "reauth",
    Action.INSPECT: "inspect",
}
HELPER_ROLES = {role: Action(action) for action, role in _HELPERS.items()}
