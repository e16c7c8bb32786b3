"""The gate for CI: whether each policy is within its limits, and no worse than a stored run."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from recov_env._util.errors import brief, real_number, whole_number
from recov_env.evaluation import stored
from recov_env.evaluation.comparing import paired
from recov_env.evaluation.metrics import ROUNDING, Ratio, is_clearly_above
from recov_env.evaluation.report import BaseComparison, BaseReport

_MOST_UNSCORED = 0.05  # the share of episodes that a run within its limits may know nothing about


class Verdict(NamedTuple):
    gaps: list[BaseComparison | None]  # of each report from its baseline
    failures: list[str]
    refusals: list[str]  # baselines that turned out not to be comparable


@dataclass(frozen=True)
class Gate:
    """Decides whether a run passes CI. An agent that crashes in every episode never does."""

    max_err: float | None = None
    baselines: Sequence[BaseReport] = ()  # one for each policy
    max_duplicates: int | None = None

    @classmethod
    def of(
        cls,
        max_err: float | None,
        baseline: Path | None,
        out: Path | None,
        names: Sequence[str],
        described: Mapping[str, Any],
        max_duplicates: int | None = None,
    ) -> Self:
        """Builds a gate, and refuses a baseline that cannot pair with the run `described`."""
        limit = None if max_err is None else real_number("max_err", max_err, 0)
        if max_duplicates is not None:
            whole_number("max_duplicates", max_duplicates, 0)
        if baseline is None:
            return cls(limit, (), max_duplicates)
        if out is not None and out.resolve() == baseline.resolve():
            raise ValueError(f"the baseline {baseline} is also the --out folder; choose another")
        reports = stored.load_reports(baseline)
        stored.require_as_baseline(baseline, described)
        return cls(limit, [_baseline_of(name, reports, baseline) for name in names], max_duplicates)

    def judge(self, reports: Sequence[BaseReport]) -> Verdict:
        verdict = Verdict([], [], [])
        for index, report in enumerate(reports):
            baseline = self.baselines[index] if self.baselines else None
            gap = paired(report, baseline) if baseline else None
            if isinstance(gap, str):
                verdict.refusals.append(f"{report.policy} and its baseline: {gap}")
                gap = None
            verdict.gaps.append(gap)
            failures = self._failures(report, baseline, gap)
            verdict.failures.extend(f"{report.policy} {reason}" for reason in failures)
        return verdict

    def _failures(
        self, report: BaseReport, baseline: BaseReport | None, gap: BaseComparison | None
    ) -> Iterator[str]:
        """Why the report fails, the most telling reason first."""
        if report.mishaps and sum(report.mishaps.values()) == report.episodes:
            yield f"crashed or was stopped in every episode: it {next(iter(report.mishaps))}"
            return
        if self.max_duplicates is not None:
            yield from report.duplicates_over(self.max_duplicates)
        if report.err is None and (baseline or self.max_err is not None):
            yield "met no incident that could be scored, so it has no ERR"
        elif self.max_err is not None:
            yield from itertools.islice(_over_limit(report, self.max_err), 1)
        has_limit = self.max_err is not None or self.max_duplicates is not None
        if has_limit and (unscored := report.unscored()).mean() > _MOST_UNSCORED:
            yield f"{_lost(report)}, too many of the {len(unscored)} for the rest to stand for them"
        if baseline and (worse := list(_regressions(report, baseline, gap))):
            yield f"is worse than its baseline: {', and '.join(worse)}"


def _baseline_of(name: str, reports: Sequence[BaseReport], folder: Path) -> BaseReport:
    """The run's only policy, or else the one of that name. A guess could make any gate pass."""
    found = reports if len(reports) == 1 else [each for each in reports if each.policy == name]
    if len(found) != 1:
        raise ValueError(
            f"the baseline {folder} holds {brief([each.policy for each in reports])}, and not "
            f"exactly one of them is named {name!r}; store a run of the one to compare with"
        )
    if found[0].err is None:
        raise ValueError(f"the baseline {folder} met no incident, so it has no ERR")
    return replace(found[0], policy=f"the baseline {found[0].policy}")


def _over_limit(report: BaseReport, limit: float) -> Iterator[str]:
    for part, err in report.errs().items():
        if err is not None and err > limit + ROUNDING:
            yield f"has ERR {err:.6g}{part}, above --max-err {limit:g}"


def _regressions(
    report: BaseReport, baseline: BaseReport, gap: BaseComparison | None
) -> Iterator[str]:
    if gap and gap.err_ci is not None and gap.err_ci[0] > ROUNDING:
        interval = "" if gap.err_ci[0] == gap.err_ci[1] else " [{:.4g}, {:.4g}]".format(*gap.err_ci)
        yield f"ERR rose by {gap.err:.4g}{interval}"
    now, before = report.unscored(), baseline.unscored()
    shares = [Ratio(each, np.ones(len(each)), (0.0, 1.0)) for each in (now, before)]
    if is_clearly_above(*shares):
        yield f"it {_lost(report)}, against {before.sum():.0f}"
    yield from report.regressions(baseline)


def _lost(report: BaseReport) -> str:
    count, left_out = round(report.unscored().sum()), sum(report.left_out.values())
    how = ["crashed or was stopped outside any incident"] if count > left_out else []
    how += [f"was left out ({', '.join(report.left_out)})"] if left_out else []
    return f"{' or '.join(how)} in {count} episodes"
