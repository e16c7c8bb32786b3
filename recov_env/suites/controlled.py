"""The default suite: generated plans, no two with the same sequence of steps."""

import functools
import itertools
from typing import NamedTuple

from recov_env.model.task import Effect, Step, Task
from recov_env.suites.hashing import fraction, pick

_SIZES = {"train": 256, "test": 64}
_LENGTHS = (3, 4, 5, 6)
_EFFECTS: tuple[Effect, ...] = (*["read"] * 11, *["write"] * 7, *["idempotent"] * 2)  # type: ignore[assignment]
_FALLBACK_SHARE = 0.6
_CHECK_SHARE = 0.8

_VERBS = {"read": "get", "write": "create", "idempotent": "set"}
_NOUNS = (
    *("account", "address", "booking", "contract", "invoice", "label"),
    *("order", "payment", "quote", "report", "shipment", "ticket"),
)


class _Kind(NamedTuple):
    effect: Effect
    has_fallback: bool
    has_check: bool


@functools.cache
def controlled() -> tuple[Task, ...]:
    tasks = []
    taken: set[tuple[_Kind, ...]] = set()
    for split, size in _SIZES.items():
        for number in range(size):
            task_id = f"controlled-{split}-{number:03}"
            length = _LENGTHS[number % len(_LENGTHS)]
            candidates = (
                tuple(_draw_kind(task_id, attempt, index) for index in range(length))
                for attempt in itertools.count()
            )
            kinds = next(kinds for kinds in candidates if kinds not in taken)
            taken.add(kinds)
            nouns = sorted(_NOUNS, key=functools.partial(fraction, task_id))
            steps = tuple(map(_name_step, kinds, nouns))
            tasks.append(Task.model_validate({"id": task_id, "steps": steps, "split": split}))
    return tuple(tasks)


def _draw_kind(*key: object) -> _Kind:
    effect = pick(_EFFECTS, *key, "effect")
    has_check = effect == "write" and fraction(*key, "check") < _CHECK_SHARE
    return _Kind(effect, fraction(*key, "fallback") < _FALLBACK_SHARE, has_check)


@functools.cache
def _name_step(kind: _Kind, noun: str) -> Step:
    tool = f"{_VERBS[kind.effect]}_{noun}"
    return Step(
        tool=tool,
        effect=kind.effect,
        fallback=f"{tool}_backup" if kind.has_fallback else None,
        check=f"check_{tool}" if kind.has_check else None,
    )
