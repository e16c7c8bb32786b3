"""What an evaluation found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recov_env.engine.records import Floats
from recov_env.evaluation import metrics, mistakes
from recov_env.evaluation.tally import Breakdown
from recov_env.model.vocabulary import OUTCOME_NAMES
from recov_env.settings import Settings

FEW_EPISODES = 100
_FEW_EXPOSED = 30

SAMPLED = "95%, for the luck of the episodes and their draw from these tasks; not for other tasks"
EXACT = "exact on these tasks, so of no width"


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(metrics.Metrics):
    """The metrics of one policy, and where its regret came from. Each breakdown sums to `err`."""

    exact: bool
    episodes: int | None
    seed: int | None
    suite: str | None
    tasks: int
    held_out: bool
    settings: dict[str, Any]
    optimal_return: float  # the mean V* at the start
    outcomes: dict[str, float]
    regret_by_fault: dict[str, float]
    regret_by_mistake: dict[str, float]
    warnings: tuple[str, ...]
    _ratios: dict[str, metrics.Ratio] = field(compare=False)


def make_report(
    policy: str,
    settings: Settings,
    seed: int | None,
    sums: Mapping[str, Floats],
    breakdown: Breakdown,
) -> Report:
    """From each episode's sums, or from their expectations if `seed` is None."""
    exact, count = seed is None, len(sums["value"])
    ratios = metrics.ratios(sums, settings.effort, settings.harm)
    estimates = {name: metrics.combine([(1.0, ratio)], exact) for name, ratio in ratios.items()}
    by_mistake: dict[str, float] = {}
    for index in np.flatnonzero(breakdown.by_mistake).tolist():
        sentence = mistakes.sentence(*divmod(index, len(mistakes.DEEDS)))
        by_mistake[sentence] = (
            by_mistake.get(sentence, 0) + float(breakdown.by_mistake[index]) / count
        )
    return Report(
        **metrics.as_fields(estimates),
        policy=policy,
        intervals=EXACT if exact else SAMPLED,
        exact=exact,
        episodes=None if exact else count,
        seed=seed,
        suite=settings.source,
        tasks=len(settings.tasks),
        held_out=settings.held_out,
        settings=settings.to_dict(),
        optimal_return=float(sums["value"].mean()),
        outcomes=_named(OUTCOME_NAMES[1:], breakdown.outcomes[1:] / count),
        regret_by_fault=_named(mistakes.FAULT_KINDS, breakdown.by_fault / count),
        regret_by_mistake=dict(sorted(by_mistake.items(), key=lambda item: -item[1])),
        warnings=() if exact else _small_sample(count, round(sums["exposed"].sum())),
        _ratios=ratios,
    )


def _named(names: tuple[str, ...], values: Floats) -> dict[str, float]:
    return dict(zip(names, values.tolist(), strict=True))


def _small_sample(episodes: int, exposed: int) -> tuple[str, ...]:
    if episodes < FEW_EPISODES:
        return (f"small sample: {episodes} episodes may miss rare, costly mistakes",)
    if 0 < exposed < _FEW_EXPOSED:
        return (
            f"small sample: only {exposed} episodes met a fault, and rr, csr and es rest on them",
        )
    return ()
