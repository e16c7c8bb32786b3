"""What an evaluation found."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from recov_env.core.actions import Action
from recov_env.core.outcomes import OUTCOME_NAMES
from recov_env.core.plans.engine.records import Floats
from recov_env.envs.settings import Settings
from recov_env.evaluation.metrics import Estimate, Interval, Ratio, as_fields, combine, token_ratio
from recov_env.evaluation.plans import mistakes
from recov_env.evaluation.plans.rollouts import ChatTotals
from recov_env.evaluation.plans.turn_stats import Breakdown
from recov_env.evaluation.report import (
    BaseComparison,
    BaseReport,
    Estimates,
    about_mean,
    disagreement_warnings,
    left_out_warnings,
    names_of,
    require_equal,
)

FEW_EPISODES = 100
_FEW_EXPOSED = 30

SAMPLED = "95%, for the luck of the episodes and their draw from these tasks; not for other tasks"
EXACT = "exact on these tasks, so of no width"


@dataclass(frozen=True, kw_only=True, repr=False)
class Metrics(Estimates):
    """The metrics that a `Report`, a `Comparison` and an `Aggregate` share.

    Each has a 95% interval, such as `err_ci`. Both are None where no episode is behind them. An
    action's regret is the expected return that it loses against the best action. An episode is
    exposed if it met a visible fault.

    Attributes:
        err: Expected Recovery Regret: the optimal return less the policy's, estimated by the mean
            discounted sum of regrets. 0 is optimal.
        err_rollout: The same quantity, estimated from the returns. It is much noisier.
        pre_failure_err: The part of `err` up to and including the action that meets a fault.
        post_failure_err: Over exposed episodes, the regret after the first fault.
        exposure: The share of episodes that are exposed.
        tsr: Task success rate: the share of episodes that succeed.
        rr: Recovery rate: the share of exposed episodes that succeed.
        csr: 1 less the share of exposed episodes that end by `FINISH` without success.
        es: Efficiency Score: `rr`, divided by 1 plus the mean cost of effort after the fault.
        step_efficiency: 1 divided by the mean number of actions.
        mean_return: The mean discounted return.
        tokens_per_episode: For a language model, its prompt and completion tokens.
    """

    err: float
    err_ci: Interval
    err_rollout: float
    err_rollout_ci: Interval
    pre_failure_err: float
    pre_failure_err_ci: Interval
    post_failure_err: float | None
    post_failure_err_ci: Interval | None
    exposure: float
    exposure_ci: Interval
    tsr: float
    tsr_ci: Interval
    rr: float | None
    rr_ci: Interval | None
    csr: float | None
    csr_ci: Interval | None
    es: float | None
    es_ci: Interval | None
    step_efficiency: float
    step_efficiency_ci: Interval
    mean_return: float
    mean_return_ci: Interval
    tokens_per_episode: float | None
    tokens_per_episode_ci: Interval | None


METRICS = names_of(Metrics)


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Metrics, BaseComparison):
    """What `compare` returns: each metric of `policy`, less that of `other`.

    The base class `Metrics` explains the metrics. Here each is a difference, with its own interval.

    Attributes:
        other: The name of the policy whose metrics are subtracted.

    Example:
        >>> gap = compare(evaluate("oracle", exact=True), evaluate("retry", exact=True))
        >>> gap.policy, gap.other, gap.err < 0
        ('oracle', 'retry', True)
    """


@dataclass(frozen=True, kw_only=True, repr=False)
class Aggregate(Metrics):
    """What `aggregate` returns: each metric's mean over several policies.

    The base class `Metrics` explains the metrics.

    Attributes:
        members: The policies' names.

    Example:
        >>> mean = aggregate(evaluate(name, exact=True) for name in ("retry", "backoff"))
        >>> mean.policy, mean.members
        ('mean of 2', ('retry', 'backoff'))
    """

    members: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Metrics, BaseReport):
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
    tasks: int
    held_out: bool
    optimal_return: float
    unused_remedies: dict[str, float]
    slips: dict[str, int]
    tokens: dict[str, int] | None
    _ratios: dict[str, Ratio] = field(compare=False)

    def ratios(self) -> dict[str, Ratio]:
        return self._ratios

    def unscored(self) -> Floats:
        return 1 - self._ratios["err"].denominator  # a crash is charged, so only those left out

    def require_same_episodes(self, other: Self) -> None:
        require_equal(
            {"exact": each.exact, "seed": each.seed, "episodes": len(each.unscored())}
            | each.settings
            for each in (self, other)
        )

    def less(self, other: Self) -> Comparison:
        shared = self._ratios["err"].denominator * other._ratios["err"].denominator
        found = {
            name: combine(
                [(1, ratio.only(shared)), (-1, other._ratios[name].only(shared))], self.exact
            )
            for name, ratio in self._ratios.items()
        }
        return Comparison(
            **as_fields(found), policy=self.policy, other=other.policy, intervals=self.intervals
        )

    def mean_of(self, members: Sequence[Self], means: Mapping[str, Estimate]) -> Aggregate:
        return Aggregate(**as_fields(means), **about_mean(members))


def ratios_of(sums: Mapping[str, Floats], effort: float, harm: float) -> dict[str, Ratio]:
    every, exposed = sums["played"], sums["exposed"]
    share, regret = (0.0, 1.0), (0.0, 1 + harm)
    return {
        "err": Ratio(sums["regret"], every, regret),
        "err_rollout": Ratio(sums["value"] - sums["return"], every, (-1.0, 1 + harm)),
        "pre_failure_err": Ratio(sums["early_regret"], every, regret),
        "post_failure_err": Ratio(sums["later_regret"], exposed, regret),
        "exposure": Ratio(exposed, every, share),
        "tsr": Ratio(sums["success"], every, share),
        "rr": Ratio(sums["recovered"], exposed, share),
        "csr": Ratio(exposed - sums["false_finish"], exposed, share),
        "es": Ratio(sums["recovered"], exposed + effort * sums["later_spent"], share),
        "step_efficiency": Ratio(every, sums["actions"], share),
        "mean_return": Ratio(sums["return"], every, (-harm - effort, 1.0)),
    }


def make_report(
    policy: str,
    settings: Settings,
    seed: int | None,
    sums: Mapping[str, Floats],
    breakdown: Breakdown,
    chat: ChatTotals | None = None,
) -> Report:
    """Builds a report from each episode's sums, or from their expectations if `seed` is None."""
    exact, count = seed is None, round(sums["played"].sum())
    totals = chat or ChatTotals(tokens=None)
    ratios = ratios_of(sums, settings.effort, settings.harm)
    tokens = totals.episode_tokens if totals.tokens else {}
    ratios["tokens_per_episode"] = token_ratio(tokens, sums["played"])
    estimates = {name: combine([(1.0, ratio)], exact) for name, ratio in ratios.items()}
    by_mistake: defaultdict[str, float] = defaultdict(float)
    for index in np.flatnonzero(breakdown.by_mistake).tolist():
        sentence = mistakes.sentence(*divmod(index, len(mistakes.LABELS)))
        by_mistake[sentence] += float(breakdown.by_mistake[index]) / count
    doubts = _small_sample(count, round(sums["exposed"].sum())) + left_out_warnings(totals.left_out)
    doubts += disagreement_warnings(estimates)
    return Report(
        **as_fields(estimates),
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
