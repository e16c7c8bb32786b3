"""Arms played on the same items, and contrasts between them, with their tests and intervals."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recov_env.studies.pipeline.calls import Replies
from recov_env.studies.pipeline.items import Item
from recov_env.studies.pipeline.numbers import final_answer
from recov_env.studies.pipeline.stages import Arm, Passage

Differences = NDArray[np.int64]

_RESAMPLES = 10_000

Flags = NDArray[np.bool_]
Findings = dict[str, Any]


def bootstrap_interval(differences: Differences, seed: int) -> tuple[float, float]:
    """The 95% percentile interval of the mean. Values are few, so their counts are resampled."""
    values, counts = np.unique(differences, return_counts=True)
    size = len(differences)
    drawn = np.random.default_rng(seed).multinomial(size, counts / size, _RESAMPLES)
    low, high = np.quantile(drawn @ values / size, [0.025, 0.975])
    return float(low), float(high)


def sign_flip_p(differences: Differences) -> float:
    """The exact two-sided paired permutation test. On −1, 0 and 1 it is McNemar's.

    SciPy's lists all 2ⁿ flips or samples them; this stays exact for any number of items.
    """
    chances = np.ones(1)  # of each sum of the sizes that come out positive
    for size in np.abs(differences[differences != 0]).tolist():
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    smaller = min(differences[differences > 0].sum(), -differences[differences < 0].sum())
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    scaled = np.take(p_values, order) * np.arange(len(order), 0, -1)
    adjusted: list[float] = np.minimum(1, np.maximum.accumulate(scaled))[order.argsort()].tolist()
    return adjusted


class Outcomes(NamedTuple):
    """How an arm went, with an entry for each item."""

    counted: Flags  # every stage replied, and the arm's fault, if it has one, found a target
    right: NDArray[np.int64]
    tokens: NDArray[np.int64]
    passages: list[Passage]


def clean(arm: Arm) -> Arm:
    return dataclasses.replace(arm, fault=None)


@dataclass
class Trials:
    """The outcomes of each arm on the same items, played when they are first asked for."""

    items: Sequence[Item]
    seed: int
    calls: Replies
    played: dict[Arm, Outcomes] = dataclasses.field(default_factory=dict)

    def __getitem__(self, arm: Arm) -> Outcomes:
        if arm not in self.played:
            self.played[arm] = self._play(arm)
        return self.played[arm]

    def _play(self, arm: Arm) -> Outcomes:
        passages = [Passage(arm, item, self.seed) for item in self.items]
        tokens = np.zeros(len(passages), np.int64)
        for stage in range(len(arm.stages)):
            views = {
                n: each.view() for n, each in enumerate(passages) if len(each.messages) == stage
            }
            self.calls.ask(views.values())
            for number, view in views.items():
                if reply := self.calls.reply(view):
                    passages[number].say(reply[0])
                    tokens[number] += reply[1]
        counted = np.array([each.done and (each.corrupted or not arm.fault) for each in passages])
        return Outcomes(counted, np.array([each.right for each in passages], int), tokens, passages)

    def point(self, arm: Arm) -> Findings:
        """An arm's accuracy, tokens and retention: the share of right items that stay right."""
        faulty, sound = self[arm], self[clean(arm)]
        both = faulty.counted & sound.counted
        return {
            "accuracy": _mean(faulty.right[both]),
            "clean_accuracy": _mean(sound.right[both]),
            "retention": _mean(faulty.right[self.matched(arm)]),
            "tokens": _mean(faulty.tokens[both]),
        }

    def matched(self, *arms: Arm) -> Flags:
        """The items that all these arms get right without the fault."""
        each = [self[arm].counted & (self[clean(arm)].right > 0) for arm in arms]
        matched: Flags = np.all(each, axis=0)
        return matched

    def contrast(
        self, name: str, plus: Iterable[Arm], minus: Iterable[Arm], among: Flags | None = None
    ) -> Findings:
        """The accuracy of some arms less that of others, paired by item."""
        terms = [*((1, self[arm]) for arm in plus), *((-1, self[arm]) for arm in minus)]
        counted = np.all([outcomes.counted for _, outcomes in terms], axis=0)
        counted &= True if among is None else among
        gaps = np.sum([sign * outcomes.right[counted] for sign, outcomes in terms], axis=0)
        tokens = np.sum([sign * outcomes.tokens[counted] for sign, outcomes in terms], axis=0)
        return {
            "contrast": name,
            "items": len(gaps),
            "effect": _mean(gaps),
            "effect_ci": bootstrap_interval(gaps, self.seed) if len(gaps) else None,
            "p": sign_flip_p(gaps),
            "extra_tokens": _mean(tokens),
        }

    def answers_changed(self, arm: Arm, stage: int) -> int:
        """The number of items on which a stage's answer differs from the one that it was sent."""
        outcomes = self[arm]
        pairs = [
            [
                found and found.value
                for found in map(final_answer, each.messages[stage - 1 : stage + 1])
            ]
            for each, counted in zip(outcomes.passages, outcomes.counted, strict=True)
            if counted
        ]
        return sum(sent != said for sent, said in pairs)


def _mean(values: NDArray[np.int64]) -> float | None:
    return float(values.mean()) if len(values) else None
