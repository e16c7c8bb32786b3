"""Generated plans, no two with the same steps: the suites `controlled` and `diagnostic`."""

import functools
import itertools
from collections.abc import Callable
from typing import Literal, NamedTuple

from recov_env._util.hashing import fraction, pick
from recov_env.core.noise import NoiseEntries
from recov_env.core.plans.task import Effect, Step, Task

_SIZES: dict[Literal["train", "test"], int] = {"train": 256, "test": 64}
_LENGTHS = (3, 4, 5, 6)
_EFFECT_SHARES: dict[Effect, float] = {"read": 0.55, "write": 0.35, "idempotent": 0.10}
_FALLBACK_SHARE = 0.6
_CHECK_SHARE = 0.8

_VERBS = {"read": "get", "write": "create", "idempotent": "set"}
_NOUNS = (
    *("account", "address", "booking", "contract", "invoice", "label"),
    *("order", "payment", "quote", "report", "shipment", "ticket"),
)

_MURKY = NoiseEntries(opaque=0.95, stale=0.3, flagged=0.5)
# Only three kinds of fault can be opaque, so most steps are spared the three commonest others.
_MURKIER = NoiseEntries(**_MURKY.entries(), timeout=0, outage=0, rate_limit=0)
_MURKIER_SHARE = 0.75


class _Kind(NamedTuple):
    effect: Effect
    has_fallback: bool
    has_check: bool


def draw_steps(count: int, chance: Callable[[], float]) -> list[Step]:
    """Draws steps one by one, in the mix that `_generate` deals. `chance` is uniform in [0, 1)."""
    deck = _deck(1000)
    nouns = sorted(_NOUNS, key=lambda _: chance())
    names = (f"{noun}_{lap}" if lap > 1 else noun for lap in itertools.count(1) for noun in nouns)
    return [_name_step(deck[int(chance() * len(deck))], next(names)) for _ in range(count)]


def _generate(suite: str) -> tuple[Task, ...]:
    """A suite's tasks. Steps are dealt from a deck, since refusing repeats would bias draws."""
    tasks = []
    taken: set[tuple[_Kind, ...]] = set()
    for split, size in _SIZES.items():
        lengths = sorted(_LENGTHS * (size // len(_LENGTHS)))
        deck = _deck(sum(lengths))
        for number, length in enumerate(lengths):
            task_id = f"{suite}-{split}-{number:03}"
            deals = (_deal(deck, length, task_id, attempt) for attempt in itertools.count())
            kinds, deck = next(deal for deal in deals if deal[0] not in taken)
            taken.add(kinds)
            nouns = sorted(_NOUNS, key=functools.partial(fraction, task_id))
            tasks.append(Task(id=task_id, steps=tuple(map(_name_step, kinds, nouns)), split=split))
    return tuple(tasks)


@functools.cache
def _deck(size: int) -> list[_Kind]:
    deck: list[_Kind] = []
    dealt = 0.0
    for effect, fallback, check in itertools.product(_EFFECT_SHARES, (True, False), (True, False)):
        check_share = _CHECK_SHARE if effect == "write" else 0.0
        dealt += (
            _EFFECT_SHARES[effect]
            * (_FALLBACK_SHARE if fallback else 1 - _FALLBACK_SHARE)
            * (check_share if check else 1 - check_share)
        )
        deck += [_Kind(effect, fallback, check)] * (round(size * dealt) - len(deck))
    return deck


def _deal(deck: list[_Kind], count: int, *key: object) -> tuple[tuple[_Kind, ...], list[_Kind]]:
    """A hand, and the rest of the deck."""
    rest = deck.copy()
    return tuple(rest.pop(pick(range(len(rest)), *key, card)) for card in range(count)), rest


@functools.cache
def _name_step(kind: _Kind, noun: str) -> Step:
    tool = f"{_VERBS[kind.effect]}_{noun}"
    return Step(
        tool=tool,
        effect=kind.effect,
        fallback=f"{tool}_backup" if kind.has_fallback else None,
        check=f"check_{tool}" if kind.has_check else None,
    )


@functools.cache
def controlled() -> tuple[Task, ...]:
    return _generate("controlled")


@functools.cache
def diagnostic() -> tuple[Task, ...]:
    return tuple(
        task.model_copy(update={"steps": tuple(_murky(task.id, step) for step in task.steps)})
        for task in _generate("diagnostic")
    )


def _murky(task_id: str, step: Step) -> Step:
    noise = _MURKIER if fraction("murkier", task_id, step.tool) < _MURKIER_SHARE else _MURKY
    return step.model_copy(update={"noise": noise, "fallback_noise": step.fallback and noise})
