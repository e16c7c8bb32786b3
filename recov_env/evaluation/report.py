"""What an evaluation found."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from recov_env.core.actions import Action
from recov_env.core.engine.records import Floats
from recov_env.core.outcomes import OUTCOME_NAMES
from recov_env.envs.settings import Settings
from recov_env.evaluation import metrics, mistakes
from recov_env.evaluation.chat_rollouts import ChatTotals
from recov_env.evaluation.turn_stats import Breakdown

if TYPE_CHECKING:
    from recov_env.evaluation.live_report import LiveReport

FEW_EPISODES = 100
_FEW_EXPOSED = 30

SAMPLED = "95%, for the luck of the episodes and their draw from these tasks; not for other tasks"
EXACT = "exact on these tasks, so of no width"


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(metrics.Metrics):
    """What `evaluate` returns: one policy's metrics, and where its regret came from.

    The metrics are `err`, `tsr`, `rr` and the others that the base class `Metrics` explains.

    Attributes:
        exact: Whether the values are computed expectations, and not means over episodes.
        chat: Whether the policy played in the chat env.
        episodes: How many were scored. None if exact.
        left_out: Episodes that the model's server did not complete, by reason.
        seed: The seed of the episodes. None if exact.
        suite: The suite's name or the task file's path. None for a list of tasks.
        tasks: How many tasks the split has.
        held_out: Whether all of them are test tasks.
        settings: The environment's arguments, with a hash in place of the tasks.
        optimal_return: The return that the oracle expects at the start, on average.
        outcomes: The share of episodes with each outcome.
        regret_by_fault: `err`, split by the fault that each decision was about.
        regret_by_mistake: `err`, split by what was done and what was best, the largest first.
        unused_remedies: Each remedy that was never used, with the regret where it was best.
        mishaps: Crashes and hangs, by cause, in a stored run of an agent with its own loop. Such an
            agent now plays only live, so a new report has none.
        slips: Replies and calls that were no proper action, by kind.
        tokens: A language model's tokens over the scored episodes. None if any are unknown.
        warnings: Reasons to doubt the numbers, such as a small sample.

    Example:
        >>> report = evaluate("retry", episodes=200)
        >>> report.episodes, report.held_out
        (200, True)
        >>> round(sum(report.regret_by_fault.values()), 9) == round(report.err, 9)
        True
    """

    exact: bool
    chat: bool
    episodes: int | None
    left_out: dict[str, int]
    seed: int | None
    suite: str | None
    tasks: int
    held_out: bool
    settings: dict[str, Any]
    optimal_return: float
    outcomes: dict[str, float]
    regret_by_fault: dict[str, float]
    regret_by_mistake: dict[str, float]
    unused_remedies: dict[str, float]
    mishaps: dict[str, int]
    slips: dict[str, int]
    tokens: dict[str, int] | None
    warnings: tuple[str, ...]
    _ratios: dict[str, metrics.Ratio] = field(compare=False)


def make_report(
    policy: str,
    settings: Settings,
    seed: int | None,
    sums: Mapping[str, Floats],
    breakdown: Breakdown,
    chat: ChatTotals | None = None,
) -> Report:
    """From each episode's sums, or from their expectations if `seed` is None."""
    exact, count = seed is None, round(sums["played"].sum())
    totals = chat or ChatTotals(tokens=None)
    ratios = metrics.ratios(sums, settings.effort, settings.harm)
    tokens = totals.episode_tokens if totals.tokens else {}
    ratios["tokens_per_episode"] = metrics.token_ratio(tokens, sums["played"])
    estimates = {name: metrics.combine([(1.0, ratio)], exact) for name, ratio in ratios.items()}
    by_mistake: defaultdict[str, float] = defaultdict(float)
    for index in np.flatnonzero(breakdown.by_mistake).tolist():
        sentence = mistakes.sentence(*divmod(index, len(mistakes.LABELS)))
        by_mistake[sentence] += float(breakdown.by_mistake[index]) / count
    doubts = _small_sample(count, round(sums["exposed"].sum())) + left_out_warnings(totals.left_out)
    doubts += disagreement_warnings(estimates)
    return Report(
        **metrics.as_fields(estimates),
        policy=policy,
        intervals=EXACT if exact else SAMPLED,
        exact=exact,
        chat=chat is not None,
        episodes=None if exact else count,
        left_out=dict(sorted(totals.left_out.items())),
        seed=seed,
        suite=settings.source,
        tasks=len(settings.tasks),
        held_out=settings.held_out,
        settings=settings.to_dict(),
        optimal_return=float(sums["value"].sum() / count),
        outcomes=_named(OUTCOME_NAMES[1:], breakdown.outcomes[1:] / count),
        regret_by_fault=_named(mistakes.FAULT_KINDS, breakdown.by_fault / count),
        regret_by_mistake=dict(sorted(by_mistake.items(), key=lambda item: -item[1])),
        unused_remedies={
            remedy.name: float(breakdown.by_best[remedy]) / count
            for remedy in map(Action, range(Action.FALLBACK, Action.FINISH))
            if not breakdown.taken[remedy]
        },
        mishaps={},
        slips={slip: totals.slips[slip] for slip in mistakes.SLIPS},
        tokens=None if totals.tokens is None else dict(totals.tokens),
        warnings=() if exact else doubts,
        _ratios=ratios,
    )


def warn_of(reports: Sequence["Report | LiveReport"]) -> None:
    """Give each distinct warning once, at the line that called the caller."""
    for warning in dict.fromkeys(warning for report in reports for warning in report.warnings):
        names = [report.policy for report in reports if warning in report.warnings]
        whose = "" if len(names) == len(reports) else f" ({', '.join(names)})"
        warnings.warn(warning + whose, stacklevel=3)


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


def disagreement_warnings(estimates: Mapping[str, tuple[Any, Any]]) -> tuple[str, ...]:
    """Both estimate one quantity, unless the policy knows something that the oracle does not."""
    (err, one), (rollout, other) = estimates["err"], estimates["err_rollout"]
    if one is None or max(one[0], other[0]) <= min(one[1], other[1]):
        return ()
    return (
        f"err ({err:.3f}) and err_rollout ({rollout:.3f}) disagree, so err may misrank this "
        "policy. Regret assumes that it knows only what this episode has shown. One that remembers "
        "values across episodes, or reads what is hidden, is charged for gambles that were none",
    )


def mishap_warnings(mishaps: Counter[str]) -> tuple[str, ...]:
    return tuple(
        f"the agent {mishap} in {count} episodes, which count as giving up"
        for mishap, count in mishaps.most_common(3)
    )


def left_out_warnings(left_out: Mapping[str, int]) -> tuple[str, ...]:
    if not left_out:
        return ()
    reasons = ", ".join(f"{reason} {count}" for reason, count in sorted(left_out.items()))
    return (f"episodes left out ({reasons}); long ones are likelier to be, which biases the rest",)
