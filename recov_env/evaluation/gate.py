"""The gate for CI: whether each policy is within its limits, and no worse than a stored run."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from recov_env._util.errors import brief, real_number, whole_number
from recov_env.core.engine.records import Floats
from recov_env.evaluation import metrics, stored
from recov_env.evaluation.comparing import AnyComparison, AnyReport, paired, require_equal
from recov_env.evaluation.live_metrics import difference
from recov_env.evaluation.live_report import LiveReport, rules_of

_IN_BASELINE = "the baseline is from other episodes: {} is {} there and {} here"
_ROUNDING = 1e-9
_MOST_UNSEEN = 0.05  # the share of episodes that a run within its limits may know nothing about
_MUST_NOT_RISE = {
    "strays": "stray writes",
    "undecided": "undecided writes",
    "cancelled": "cancelled incidents",
}


class Verdict(NamedTuple):
    gaps: list[AnyComparison | None]  # of each report from its baseline
    failures: list[str]
    refusals: list[str]  # baselines that turned out not to be comparable


@dataclass(frozen=True)
class Gate:
    """Decides whether a run passes CI. An agent that crashes in every episode never does."""

    max_err: float | None = None
    baselines: Sequence[AnyReport] = ()  # one for each policy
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
        """Refuses a baseline that cannot pair with the run `described`, before that is played."""
        limit = None if max_err is None else real_number("max_err", max_err, 0)
        if max_duplicates is not None:
            whole_number("max_duplicates", max_duplicates, 0)
        if baseline is None:
            return cls(limit, (), max_duplicates)
        if out is not None and out.resolve() == baseline.resolve():
            raise ValueError(f"the baseline {baseline} is also the --out folder; choose another")
        reports = stored.load_reports(baseline)
        with stored.opened(baseline) as (header, _):
            if header["command"] == "train" or stored.is_live(header) != stored.is_live(described):
                raise ValueError(f"the baseline {baseline} is a run of recov {header['command']}")
            if stored.is_live(header) and rules_of(header) != rules_of(described):
                raise ValueError(
                    f"version {rules_of(header)} of the incident rules scored the baseline "
                    f"{baseline}, and version {rules_of(described)} scores this run; "
                    "store a new baseline"
                )
            require_equal(map(_episodes, (header, described)), _IN_BASELINE)
        return cls(limit, [_baseline_of(name, reports, baseline) for name in names], max_duplicates)

    def require_same_tools(self, means: Mapping[str, Any], judges_claims: bool) -> None:
        """Before a live run, as far as its tools are known then."""
        for baseline in (each for each in self.baselines if isinstance(each, LiveReport)):
            if judges_claims and not baseline.claims:
                raise ValueError(
                    "the baseline's err leaves claims out, and claims_success does not"
                )
            tools, sides = sorted(baseline._means.keys() & means.keys()), (baseline._means, means)
            named = ({f"the tool {tool}": side[tool] for tool in tools} for side in sides)
            require_equal(named, _IN_BASELINE)

    def judge(self, reports: Sequence[AnyReport]) -> Verdict:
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
        self, report: AnyReport, baseline: AnyReport | None, gap: AnyComparison | None
    ) -> Iterator[str]:
        """The most telling first."""
        if report.mishaps and sum(report.mishaps.values()) == report.episodes:
            yield f"crashed or was stopped in every episode: it {next(iter(report.mishaps))}"
            return
        if isinstance(report, LiveReport) and self.max_duplicates is not None:
            yield from _too_many_duplicates(report, self.max_duplicates)
        if report.err is None and (baseline or self.max_err is not None):
            yield "met no incident that could be scored, so it has no ERR"
        elif report.err is not None and self.max_err is not None:
            yield from _over_limit(report, report.err, self.max_err)
        has_limit = self.max_err is not None or self.max_duplicates is not None
        if has_limit and (unseen := _unseen(report)).mean() > _MOST_UNSEEN:
            yield f"{_lost(report)}, too many of the {len(unseen)} for the rest to stand for them"
        worse = list(_regressions(report, baseline, gap)) if baseline else []
        if isinstance(report, LiveReport) and isinstance(baseline, LiveReport):
            worse += _live_regressions(report, baseline)
        if worse:
            yield f"is worse than its baseline: {', and '.join(worse)}"


def _episodes(described: Mapping[str, Any]) -> Any:
    """What decides them, as in a run's header. A run that names no env was on a first version."""
    version = {"the env's version": described.get("env_id", "-v0").rpartition("-")[2]}
    if stored.is_live(described):
        found = {name: described[name] for name in ("episodes", "seed")} | described["settings"]
    else:
        of_policies = "command", "policies", "env_id", "observation", "guided", "wait_seconds"
        found = {name: value for name, value in described.items() if name not in of_policies}
    return json.loads(json.dumps(version | found))


def _baseline_of(name: str, reports: Sequence[AnyReport], folder: Path) -> AnyReport:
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


def _over_limit(report: AnyReport, err: float, limit: float) -> Iterator[str]:
    if err > limit + _ROUNDING:
        yield f"has ERR {err:.6g}, above --max-err {limit:g}"
    elif isinstance(report, LiveReport):  # or many easy reads could hide careless writes
        for kind, part in {"writes": report.err_writes, "reads": report.err_reads}.items():
            if part is not None and part > limit + _ROUNDING:
                yield f"has ERR {part:.6g} on {kind}, above --max-err {limit:g}"


def _too_many_duplicates(report: LiveReport, limit: int) -> Iterator[str]:
    sure, unsure = report.duplicates or 0, report.undecided or 0
    if sure + unsure > limit:
        tools = ", ".join(report.duplicates_by_tool | report.undecided_by_tool)
        yield (
            f"made {sure} duplicate and {unsure} undecided writes ({tools}), above "
            f"--max-duplicates {limit}"
        )
    if not (report.calls or report.writes):
        yield "called no required tool, so its count of duplicates says nothing"


def _live_regressions(report: LiveReport, baseline: LiveReport) -> Iterator[str]:
    """One more duplicate is too many. The rest must be worse by more than chance."""
    if (report.duplicates or 0) > (baseline.duplicates or 0):
        tools = ", ".join(report.duplicates_by_tool)
        yield f"duplicates rose from {baseline.duplicates} to {report.duplicates} ({tools})"
    now, before = report._sums, baseline._sums
    for name in ("tsr", "payoff"):
        ratio, earlier = now.other_ratios()[name], before.other_ratios()[name]
        if ratio.estimate is None and earlier.estimate is not None:
            yield f"it has no {name}, and the baseline has"
        elif _is_clearly_above(earlier, ratio):
            yield f"{name} fell from {earlier.estimate:.4g} to {ratio.estimate:.4g}"
    yield from _fewer_writes(report, baseline)
    for name, words in _MUST_NOT_RISE.items():
        counts, counts_before = now.counts[name], before.counts[name]
        if _is_clearly_above(_per_episode(counts, report), _per_episode(counts_before, baseline)):
            yield f"{words} rose from {counts_before.sum():.0f} to {counts.sum():.0f}"


def _fewer_writes(report: LiveReport, baseline: LiveReport) -> Iterator[str]:
    """In all, or else to one tool: with no stated calls, other writes could make up the count."""
    now, before = report._sums, baseline._sums
    counts = [("writes done", now.counts["done"], before.counts["done"], baseline.undecided)]
    for tool in before.writes_by_tool if report.payoff is None else ():
        undecided = baseline.undecided_by_tool.get(tool)
        counts.append((f"writes to {tool}", now.writes_to(tool), before.writes_to(tool), undecided))
    for words, done, done_before, undecided in counts:
        if _is_clearly_above(_per_episode(done_before, baseline), _per_episode(done, report)):
            doubt = f" ({undecided} in the baseline may be duplicates)" if undecided else ""
            yield f"{words} fell from {done_before.sum():.0f} to {done.sum():.0f}{doubt}"
            return


def _per_episode(counts: Floats, report: LiveReport) -> metrics.Ratio:
    return metrics.Ratio(counts, report._sums.played, (0.0, 1.0))


def _is_clearly_above(one: metrics.Ratio, other: metrics.Ratio) -> bool:
    _, interval = difference(one, other)
    return interval is not None and interval[0] > _ROUNDING


def _regressions(
    report: AnyReport, baseline: AnyReport, gap: AnyComparison | None
) -> Iterator[str]:
    if gap and gap.err_ci is not None and gap.err_ci[0] > _ROUNDING:
        interval = "" if gap.err_ci[0] == gap.err_ci[1] else " [{:.4g}, {:.4g}]".format(*gap.err_ci)
        yield f"ERR rose by {gap.err:.4g}{interval}"
    now, before = _unseen(report), _unseen(baseline)
    shares = [metrics.Ratio(each, np.ones(len(each)), (0.0, 1.0)) for each in (now, before)]
    if _is_clearly_above(*shares):
        yield f"it {_lost(report)}, against {before.sum():.0f}"


def _unseen(report: AnyReport) -> Floats:
    """1 for each episode whose failure costs nothing in `err`. A plan's crash is charged."""
    if isinstance(report, LiveReport):
        return 1 - report._sums.played + report._sums.crashed_unscored
    return 1 - report._ratios["err"].below


def _lost(report: AnyReport) -> str:
    count, left_out = round(_unseen(report).sum()), sum(report.left_out.values())
    how = ["crashed or was stopped outside any incident"] if count > left_out else []
    how += [f"was left out ({', '.join(report.left_out)})"] if left_out else []
    return f"{' or '.join(how)} in {count} episodes"
