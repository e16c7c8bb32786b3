"""Tasks: ordered steps, each carried out by a tool."""

from typing import Literal, Self

from pydantic import JsonValue, model_validator

from recov_env._util.schema import Count, Name, Schema
from recov_env.core.noise import NoiseEntries

Effect = Literal["read", "write", "idempotent"]

# The oracle's time and memory grow with steps × budget. This admits 100 steps by default.
MAX_TASK_SIZE = 32_000
_MOST_UNITS = 1_000_000  # with no oracle; an observation gives back every count up to this


class Step(Schema):
    """One tool call of a plan."""

    tool: Name
    effect: Effect
    fallback: Name | None = None
    check: Name | None = None
    noise: NoiseEntries | None = None
    fallback_noise: NoiseEntries | None = None
    arguments: dict[str, JsonValue] | None = None
    result: JsonValue = None
    free: tuple[str, ...] | None = None  # arguments that any text satisfies
    uses: dict[str, str] | None = None  # argument -> where it stands in the previous step's result

    @model_validator(mode="after")
    def _use_every_field(self) -> Self:
        if self.check is not None and self.effect != "write":
            raise ValueError(
                f"only a write can have a check, and this step's effect is {self.effect}"
            )
        if self.fallback_noise is not None and self.fallback is None:
            raise ValueError("fallback_noise needs a fallback")
        return self


class Task(Schema):
    """A plan to carry out within a budget of units."""

    id: Name
    steps: tuple[Step, ...]
    budget: Count | None = None
    split: Literal["train", "test"] | None = None
    prompt: str | None = None
    tools: tuple[dict[str, JsonValue], ...] | None = None
    answer: tuple[str, ...] | None = None  # where the values to report stand in the last result

    @model_validator(mode="after")
    def _have_steps(self) -> Self:
        if not self.steps:
            raise ValueError("steps: a task needs at least one step")
        return self

    def budget_under(self, budget: int | None, has_oracle: bool = True) -> int:
        """The units an episode gets, given the environment's `budget` argument."""
        units = budget or self.budget or 3 * len(self.steps) + 2
        if not has_oracle and units > _MOST_UNITS:
            raise ValueError(f"task {self.id!r} has a budget above the limit of {_MOST_UNITS:,}")
        if has_oracle and len(self.steps) * units > MAX_TASK_SIZE:
            raise ValueError(
                f"task {self.id!r} is too large to solve: {len(self.steps)} steps × a budget of "
                f"{units} is {len(self.steps) * units:,}, and the limit is {MAX_TASK_SIZE:,}"
            )
        return units
