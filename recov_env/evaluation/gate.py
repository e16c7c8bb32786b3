"""The gate for CI: whether each policy's ERR is low enough, and no worse than a stored run's."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from recov_env._util.errors import brief, real_number
from recov_env.core.engine.records import Floats
from recov_env.evaluation import metrics, stored
from recov_env.evaluation.comparing import AnyComparison, AnyReport, paired, require_equal
from recov_env.evaluation.live_report import LiveReport

_IN_BASELINE = "the baseline is from other episodes: {} is {} there and {} here"
_ROUNDING = 1e-9
_MOST_UNSEEN = 0.05  # the share of episodes that a passing err may know nothing about


class Verdict(NamedTuple):
    gaps: list[AnyComparison | None]  # of each report from its baseline
    failures: list[str]
    refusals: list[str]  # baselines that turned out not to be comparable


@dataclass(frozen=True)
class Gate:
    """With neither part, it fails only an agent that crashes in every episode."""

    max_err: float | None = None
    baselines: Sequence[AnyReport] = ()  # one for each policy

    @classmethod
    def of(
        cls,
        max_err: float | None,
        baseline: Path | None,
        out: Path | None,
        names: Sequence[str],
        described: Mapping[str, Any],
    ) -> Self:
        """Refuses a baseline that cannot pair with the run `described`, before that is played."""
        limit = None if max_err is None else real_number("max_err", max_err, 0)
        if baseline is None:
            return cls(limit)
        if out is not None and out.resolve() == baseline.resolve():
            raise ValueError(f"the baseline {baseline} is also the --out folder; choose another")
        reports = stored.load_reports(baseline)
        with stored.opened(baseline) as (header, _):
            if header["command"] == "train" or stored.is_live(header) != stored.is_live(described):
                raise ValueError(f"the baseline {baseline} is a run of recov {header['command']}")
            require_equal(map(_episodes, (header, described)), _IN_BASELINE)
        return cls(limit, [_baseline_of(name, reports, baseline) for name in names])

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
            if reason := next(self._failures(report, baseline, gap), None):
                verdict.failures.append(f"{report.policy} {reason}")
        return verdict

    def _failures(
        self, report: AnyReport, baseline: AnyReport | None, gap: AnyComparison | None
    ) -> Iterator[str]:
        """The most telling first."""
        if report.mishaps and sum(report.mishaps.values()) == report.episodes:
            yield f"crashed or was stopped in every episode: it {next(iter(report.mishaps))}"
        if report.err is None and (baseline or self.max_err is not None):
            yield "met no incident that could be scored, so it has no ERR"
        elif report.err is not None and self.max_err is not None:
            yield from _over_limit(report, report.err, self.max_err)
        if baseline and gap:
            yield from _regressions(report, baseline, gap)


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
    if (unseen := _unseen(report)).mean() > _MOST_UNSEEN:
        yield f"{_lost(report)}, too many of the {len(unseen)} for its ERR to stand for them all"


def _regressions(report: AnyReport, baseline: AnyReport, gap: AnyComparison) -> Iterator[str]:
    if gap.err_ci is not None and gap.err_ci[0] > _ROUNDING:
        interval = "" if gap.err_ci[0] == gap.err_ci[1] else " [{:.4g}, {:.4g}]".format(*gap.err_ci)
        yield f"is worse than its baseline: ERR rose by {gap.err:.4g}{interval}"
    now, before = _unseen(report), _unseen(baseline)
    shares = [metrics.Ratio(each, np.ones(len(each)), (0.0, 1.0)) for each in (now, before)]
    _, rise = metrics.combine([(1, shares[0]), (-1, shares[1])], exact=False)
    if rise is not None and rise[0] > 0:
        yield f"is worse than its baseline: it {_lost(report)}, against {before.sum():.0f}"


def _unseen(report: AnyReport) -> Floats:
    """1 for each episode whose failure costs nothing in `err`. A plan's crash is charged."""
    if isinstance(report, LiveReport):
        return 1 - report._sums.played + report._sums.crashed_unscored
    return 1 - report._ratios["err"].below


def _lost(report: AnyReport) -> str:
    count, left_out = round(_unseen(report).sum()), sum(report.left_out.values())
    how = ["crashed or was stopped outside any incident"] if count > left_out else []
    how += ["was left out by its model's server"] if left_out else []
    return f"{' or '.join(how)} in {count} episodes"
