"""Differences between policies, and means over training seeds, on the same episodes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from recov_env._util.errors import brief
from recov_env.evaluation import metrics
from recov_env.evaluation.intervals import Interval, t_half_width
from recov_env.evaluation.live_metrics import LiveMetrics, differences
from recov_env.evaluation.live_report import LiveReport
from recov_env.evaluation.report import Report
from recov_env.evaluation.run_store import mismatches

_OTHER_EPISODES = "reports must come from the same episodes, but {} is {} in one and {} in another"


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(metrics.Metrics):
    """What `compare` returns: each metric of `policy`, less that of `other`.

    The base class `Metrics` explains the metrics. Here each is a difference, with its own interval.

    Attributes:
        other: The name of the policy whose metrics are subtracted.

    Example:
        >>> gap = compare(evaluate("oracle", exact=True), evaluate("retry", exact=True))
        >>> gap.policy, gap.other, gap.err < 0
        ('oracle', 'retry', True)
    """

    other: str


@dataclass(frozen=True, kw_only=True, repr=False)
class LiveComparison(LiveMetrics):
    """What `compare` returns for live runs: each metric of `policy`, less that of `other`.

    Both agents get the same weight for each tool, so `err` need not be the difference of the two
    reports' `err`. The base class `LiveMetrics` explains the metrics.

    Attributes:
        other: The name of the agent whose metrics are subtracted.
        unmatched_tools: Tools with incidents for only one of the agents. They are left out.

    Example:
        >>> from recov_env import live
        >>> retry, oracle = (live.evaluate(name, "workflows") for name in ("retry", "oracle"))
        >>> compare(retry, oracle).err > 0
        True
    """

    other: str
    unmatched_tools: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Aggregate(metrics.Metrics):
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
class LiveAggregate(LiveMetrics):
    """What `aggregate` returns for live reports. Counts of writes are summed over its members."""

    members: tuple[str, ...]


AnyAggregate = Aggregate | LiveAggregate
AnyReport = Report | LiveReport
AnyComparison = Comparison | LiveComparison


@overload
def compare(report: Report, other: Report) -> Comparison: ...
@overload
def compare(report: LiveReport, other: LiveReport) -> LiveComparison: ...
def compare(report: Any, other: Any) -> AnyComparison:
    """Subtract one report from another, episode by episode, which cancels the luck they share.

    Args:
        report: From `evaluate`, or from `live.evaluate`.
        other: From the same function, with the same seed, episodes and environment arguments.

    Returns:
        A `Comparison` or a `LiveComparison`, with each metric of `report` less that of `other`.

    Example:
        >>> gap = compare(evaluate("retry", episodes=200), evaluate("playbook", episodes=200))
        >>> low, high = gap.err_ci
        >>> low > 0  # retrying has more regret, and not by chance
        True
    """
    if isinstance(report, LiveReport) and isinstance(other, LiveReport):
        return _compare_live(report, other)
    _require_same_episodes([report, other])
    estimates = {
        name: metrics.combine([(1, report._ratios[name]), (-1, other._ratios[name])], report.exact)
        for name in metrics.METRICS
    }
    return Comparison(
        **metrics.as_fields(estimates),
        policy=report.policy,
        other=other.policy,
        intervals=report.intervals,
    )


def paired(report: Any, other: Any) -> AnyComparison | str:
    """As `compare`, but where that refuses or has neither `err` nor `payoff`, the reason."""
    try:
        gap: AnyComparison = compare(report, other)
    except ValueError as refusal:
        return str(refusal)
    if isinstance(gap, LiveComparison) and gap.err is None and gap.payoff is None:
        return "there is no tool on which both met an incident"
    return gap


def _require_comparable(report: LiveReport, other: LiveReport) -> None:
    if report.rules != other.rules:
        raise ValueError(
            f"version {report.rules} of the incident rules scored {report.policy}, and version "
            f"{other.rules} scored {other.policy}; play the older run again"
        )
    if report.incidents and other.incidents and report.claims != other.claims:
        silent = other if report.claims else report
        raise ValueError(
            f"the err of {silent.policy} leaves claims out, so it cannot be compared with one that "
            "counts them; give both the same claims_success, or let both call finish"
        )
    tools = report._means.keys() & other._means.keys()
    require_equal(
        {"seed": each.seed, "episodes": len(each._sums.played)}
        | each.settings
        | {f"the tool {tool}": each._means[tool] for tool in sorted(tools)}
        for each in (report, other)
    )


def _compare_live(report: LiveReport, other: LiveReport) -> LiveComparison:
    _require_comparable(report, other)
    found = differences(report._sums, other._sums)
    return LiveComparison(
        **metrics.as_fields(found | ({} if report.claims else {"csr": (None, None)})),
        policy=report.policy,
        other=other.policy,
        intervals=report.intervals,
        duplicates=_less(report.duplicates, other.duplicates),
        undecided=_less(report.undecided, other.undecided),
        unmatched_tools=tuple(sorted(report._means.keys() ^ other._means.keys())),
    )


def _less(count: int | None, other: int | None) -> int | None:
    return None if count is None or other is None else count - other


def versus_first(reports: Sequence[Any]) -> list[dict[str, Any]]:
    """The reports as JSON, each but the first with its comparison to the first."""
    first, *others = reports
    rows = [each.to_dict() | {"versus_first": compare(each, first).to_dict()} for each in others]
    return [first.to_dict(), *rows]


@overload
def aggregate(reports: Iterable[Report]) -> Aggregate: ...
@overload
def aggregate(reports: Iterable[LiveReport]) -> LiveAggregate: ...
def aggregate(reports: Iterable[Any]) -> AnyAggregate:
    """Average the reports on models that differ only in their training seed.

    Args:
        reports: Two or more from `evaluate` or from `live.evaluate`, with the same seed, episodes
            and environment arguments.

    Returns:
        An `Aggregate`, whose intervals also cover the spread between the models.

    Example:
        Two built-ins stand in for trained models here.

        >>> one, two = (evaluate(f"noisy-oracle:{share}") for share in (0.1, 0.2))
        >>> one.err < aggregate([one, two]).err < two.err
        True
    """
    members = list(reports)
    if len(members) < 2:
        raise ValueError(f"reports must hold at least 2 to aggregate, not {len(members)}")
    if all(isinstance(member, LiveReport) for member in members):
        return _aggregate_live(members)
    _require_same_episodes(members)
    exact = members[0].exact
    found = {n: _over_seeds([each._ratios[n] for each in members], exact) for n in metrics.METRICS}
    return Aggregate(**metrics.as_fields(found), **_about(members, exact))


def _aggregate_live(members: Sequence[LiveReport]) -> LiveAggregate:
    for member in members[1:]:
        _require_comparable(member, members[0])
    ratios = [member._sums.ratios() for member in members]
    found = {name: _over_seeds([each[name] for each in ratios], False) for name in ratios[0]}
    unknown = ["regret_per_1000_calls", *(() if members[0].claims else ["csr"])]
    return LiveAggregate(
        **metrics.as_fields(found | dict.fromkeys(unknown, (None, None))),
        **_about(members, exact=False),
        duplicates=_total([member.duplicates for member in members]),
        undecided=_total([member.undecided for member in members]),
    )


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _about(members: Sequence[AnyReport], exact: bool) -> dict[str, Any]:
    sampling = "" if exact else " and the luck of the episodes"
    return {
        "policy": f"mean of {len(members)}",
        "members": tuple(member.policy for member in members),
        "intervals": f"95%, for the spread between training seeds{sampling}; not for other tasks",
    }


def _over_seeds(
    ratios: Sequence[metrics.Ratio], exact: bool
) -> tuple[float | None, Interval | None]:
    terms = [(1 / len(ratios), ratio) for ratio in ratios]
    mean, shared_luck = metrics.combine(terms, exact)
    if mean is None or shared_luck is None:
        return None, None
    spread = t_half_width(np.array([ratio.estimate for ratio in ratios]))
    below, above = (math.hypot(end - mean, spread) for end in shared_luck)
    least, most = min(each.limits[0] for each in ratios), max(each.limits[1] for each in ratios)
    return mean, (max(mean - below, min(least, mean)), min(mean + above, max(most, mean)))


def _require_same_episodes(reports: Sequence[Any]) -> None:
    for report in reports:
        if isinstance(report, LiveReport):
            raise TypeError("a live report can only be compared or averaged with another")
        if not isinstance(report, Report):
            raise TypeError(f"a report must come from evaluate(), not be {brief(report)}")
    require_equal(
        {"exact": report.exact, "seed": report.seed, "episodes": len(report._ratios["err"].below)}
        | report.settings
        for report in reports
    )


def require_equal(settings: Iterable[dict[str, Any]], message: str = _OTHER_EPISODES) -> None:
    """`message` has places for the entry's name and its two values."""
    first, *others = settings
    for other in others:
        for name, one, another in mismatches("", first, other):
            raise ValueError(message.format(name, brief(one), brief(another)))
