"""Tasks that carry their own noise: the suites `varied` and `shifted`, and their generator."""

import functools
import itertools
import math
import random
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, TypedDict, Unpack

from pydantic import AfterValidator, Field

from recov_env._util.errors import checked_seed, one_of, whole_number
from recov_env._util.schema import Count, Probability, Schema
from recov_env.core.fault_kinds import EVENT_NAMES, FAULTS
from recov_env.core.noise import NoiseEntries, Rates
from recov_env.core.plans.task import Task
from recov_env.tasks.plans.suites.generated import draw_steps

Split = Literal["train", "test"]
Chance = Callable[[], float]  # gives numbers in [0, 1)

_DIGITS = 4  # of a rate, so that float32 holds it well and task files are readable
_SCALARS = ("stale", "opaque", "landed", "revoked", "flagged", "false_alarm")
_DURATIONS = ("outage_waits", "retry_after")


def _rising(ends: tuple[float, ...]) -> tuple[float, ...]:
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError(f"must be a pair (least, most), not {ends}")
    return ends


_Lengths = Annotated[tuple[Annotated[Count, Field(le=10_000)], ...], AfterValidator(_rising)]
_Units = Annotated[tuple[Annotated[float, Field(ge=1, le=100)], ...], AfterValidator(_rising)]
_Chances = Annotated[tuple[Probability, ...], AfterValidator(_rising)]


class RangeArguments(TypedDict, total=False):
    steps: tuple[int, int]
    units_per_step: tuple[float, float]
    fault_rate: tuple[float, float]
    stale: tuple[float, float]
    opaque: tuple[float, float]
    landed: tuple[float, float]
    revoked: tuple[float, float]
    flagged: tuple[float, float]
    false_alarm: tuple[float, float]


class _Ranges(Schema):
    steps: _Lengths = (2, 8)
    units_per_step: _Units = (1.5, 3)
    fault_rate: _Chances = (0.05, 0.7)
    stale: _Chances = (0, 0.3)
    opaque: _Chances = (0, 1)
    landed: _Chances = (0, 1)
    revoked: _Chances = (0, 1)
    flagged: _Chances = (0, 1)
    false_alarm: _Chances = (0, 0.5)


# One thing at a time: long tasks under harsh noise cannot be done, which leaves little to regret.
_SHIFTS = {
    "longer": _Ranges(steps=(9, 12)),
    "harsher": _Ranges(fault_rate=(0.7, 0.9)),
    "staler": _Ranges(stale=(0.3, 0.6), false_alarm=(0.5, 0.8)),
    "looser": _Ranges(units_per_step=(4.5, 6)),
}


@functools.cache
def varied() -> tuple[Task, ...]:
    return (
        *_draw_tasks("varied-train-0", 2048, "train", _Ranges()),
        *_draw_tasks("varied-test-0", 256, "test", _Ranges()),
    )


@functools.cache
def shifted() -> tuple[Task, ...]:
    groups = (_draw_tasks(f"shifted-{name}", 64, "test", each) for name, each in _SHIFTS.items())
    return tuple(itertools.chain.from_iterable(groups))


def generate_tasks(
    count: int, seed: int = 0, split: Split = "train", **ranges: Unpack[RangeArguments]
) -> list[dict[str, Any]]:
    """Draw tasks like those of the suite `varied`, each with its own budget and noise.

    Args:
        count: How many. A longer list begins with the shorter one.
        seed: Decides the tasks, on any machine. With 0 and no ranges, they begin with `varied`'s.
        split: "train" or "test". The two are drawn apart, whatever the seeds.
        **ranges: Pairs (least, most) to draw from, in place of those of `varied`: `steps` (2, 8),
            `units_per_step` (1.5, 3), `fault_rate` (0.05, 0.7), `stale` (0, 0.3), `false_alarm`
            (0, 0.5), and `opaque`, `landed`, `revoked` and `flagged` (0, 1). A budget may be up to
            2 units above its range.

    Returns:
        The tasks as dicts, for the argument `tasks`, or to write as the lines of a task file.

    Example:
        >>> tasks = generate_tasks(100, seed=1, steps=(2, 3), fault_rate=(0.05, 0.2))
        >>> env = gymnasium.make("ToolRecoveryHard-v0", tasks=tasks)
        >>> sorted({len(task["steps"]) for task in tasks})
        [2, 3]
    """
    name = f"varied-{one_of('split', split, ('train', 'test'))}-{checked_seed(seed)}"
    count = whole_number("count", count, 1, 10**6)
    tasks = _draw_tasks(name, count, split, _Ranges.parse(ranges, "generate_tasks"))
    return [task.model_dump(mode="json", exclude_defaults=True) for task in tasks]


def _draw_tasks(name: str, count: int, split: Split, ranges: _Ranges) -> Iterator[Task]:
    for task_id in (f"{name}-{number:04}" for number in range(count)):
        chance = random.Random(task_id).random  # the one method that Python keeps the same
        length = _whole_between(ranges.steps[0], ranges.steps[1], chance)
        least, most = (round(length * units, 9) for units in ranges.units_per_step)
        budget = _whole_between(math.ceil(least), math.floor(most) + 2, chance)
        primary, fallback = _draw_profile(ranges, chance), _draw_profile(ranges, chance)
        steps = tuple(
            step.model_copy(update={"noise": primary, "fallback_noise": step.fallback and fallback})
            for step in draw_steps(length, chance)
        )
        yield Task(id=task_id, steps=steps, budget=budget, split=split)


def _whole_between(least: int, most: int, chance: Chance) -> int:
    return least + int(chance() * (most - least + 1))


def _draw_profile(ranges: _Ranges, chance: Chance) -> NoiseEntries:
    def between(least: float, most: float) -> float:
        return round(least + chance() * (most - least), _DIGITS)

    rates = _lopsided(between(*ranges.fault_rate), len(FAULTS), chance)
    entries: dict[str, Any] = {
        EVENT_NAMES[fault]: rate for fault, rate in zip(FAULTS, rates, strict=True)
    }
    entries |= {name: between(*getattr(ranges, name)) for name in _SCALARS}
    entries |= {name: _lopsided(1, len(getattr(Rates(), name)), chance) for name in _DURATIONS}
    return NoiseEntries.model_construct(**entries)


def _lopsided(total: float, count: int, chance: Chance) -> tuple[float, ...]:
    """Shares of `total`. The weights are cubed, so that two or three take most of it."""
    weights = [draw * draw * draw for draw in (1 - chance() for _ in range(count))]
    running = list(itertools.accumulate(weights, initial=0.0))
    cuts = [round(total * 10**_DIGITS * (part / running[-1])) for part in running]
    return tuple((high - low) / 10**_DIGITS for low, high in itertools.pairwise(cuts))
