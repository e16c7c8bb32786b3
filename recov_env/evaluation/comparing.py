"""Differences between policies, and means over training seeds, on the same episodes."""

from collections.abc import Iterable, Sequence
from typing import Any, overload

from recov_env._util.errors import brief
from recov_env.evaluation.incidents.report import LiveAggregate, LiveComparison, LiveReport
from recov_env.evaluation.metrics import mean_over_seeds
from recov_env.evaluation.plans.report import Aggregate, Comparison, Report
from recov_env.evaluation.report import BaseComparison, BaseReport, Estimates


@overload
def compare(report: Report, other: Report) -> Comparison: ...
@overload
def compare(report: LiveReport, other: LiveReport) -> LiveComparison: ...
@overload
def compare(report: BaseReport, other: BaseReport) -> BaseComparison: ...
def compare(report: BaseReport, other: BaseReport) -> BaseComparison:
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
    _require_same_episodes([report, other])
    return report.less(other)


def paired(report: BaseReport, other: BaseReport) -> BaseComparison | str:
    """The comparison of two reports, or the reason why there is none."""
    try:
        gap = compare(report, other)
    except ValueError as refusal:
        return str(refusal)
    if getattr(gap, gap.ranked_by) is None:
        return "there is no tool on which both met an incident"
    return gap


def versus_first(reports: Sequence[BaseReport]) -> list[dict[str, Any]]:
    """The reports as JSON, each but the first with its comparison to the first."""
    first, *others = reports
    rows = [each.to_dict() | {"versus_first": compare(each, first).to_dict()} for each in others]
    return [first.to_dict(), *rows]


@overload
def aggregate(reports: Iterable[Report]) -> Aggregate: ...
@overload
def aggregate(reports: Iterable[LiveReport]) -> LiveAggregate: ...
@overload
def aggregate(reports: Iterable[BaseReport]) -> Estimates: ...
def aggregate(reports: Iterable[BaseReport]) -> Estimates:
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
    _require_same_episodes(members)
    first, ratios = members[0], [member.ratios() for member in members]
    means = {n: mean_over_seeds([each[n] for each in ratios], first.is_exact) for n in ratios[0]}
    return first.mean_of(members, means)


def _require_same_episodes(reports: Sequence[BaseReport]) -> None:
    for report in reports:
        if not isinstance(report, BaseReport):
            raise TypeError(f"a report must come from evaluate(), not be {brief(report)}")
    if len(set(map(type, reports))) > 1:
        raise TypeError("a live report can only be compared or averaged with another")
    for other in reports[1:]:
        reports[0].require_same_episodes(other)
