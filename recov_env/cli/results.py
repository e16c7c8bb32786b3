"""How `recov eval` and `recov live` end: warnings, the results, and then the gate's verdict."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from typer import Exit

from recov_env.cli import display
from recov_env.cli.streams import say
from recov_env.evaluation import comparing
from recov_env.evaluation.comparing import AnyAggregate, AnyComparison, AnyReport, LiveComparison
from recov_env.evaluation.gate import Gate
from recov_env.evaluation.report import warn_of


@contextmanager
def no_exit() -> Iterator[None]:
    """A user's code that calls `sys.exit(0)` must not look like a gate that passed."""
    try:
        yield
    except SystemExit as stop:
        raise ValueError(f"a policy or a tool called sys.exit({stop.code!r})") from None


def conclude(
    reports: Sequence[AnyReport],
    gate: Gate,
    json: bool,
    print_reports: Callable[..., None],
    means: Sequence[AnyAggregate] = (),
) -> None:
    warn_of(reports)
    verdict = gate.judge(reports)
    gaps = [None, *(_versus(report, reports[0]) for report in reports[1:])]
    for gap in (*gaps, *verdict.gaps):
        _warn_of_unmatched(gap)
    if json:
        rows = [report.to_dict() for report in reports]
        for row, gap in zip(rows[1:], gaps[1:], strict=True):
            row["versus_first"] = _plain(gap)
        for row, gap in zip(rows, verdict.gaps, strict=True) if gate.baselines else ():
            row["versus_baseline"] = _plain(gap)
        display.print_json([*rows, *(mean.to_dict() for mean in means)])
    else:
        print_reports(reports, means, [gap for gap in (*gaps, *verdict.gaps) if gap])
    if verdict.failures:
        say("failed", "; ".join(verdict.failures))
        raise Exit(1)
    if verdict.refusals:
        raise ValueError(f"cannot compare {'; '.join(verdict.refusals)}")


def _versus(report: AnyReport, first: AnyReport) -> AnyComparison | None:
    if isinstance(gap := comparing.paired(report, first), str):
        warnings.warn(f"{report.policy} is not compared with {first.policy}: {gap}", stacklevel=1)
        return None
    return gap


def _warn_of_unmatched(gap: AnyComparison | None) -> None:
    if isinstance(gap, LiveComparison) and gap.unmatched_tools and gap.err is not None:
        warnings.warn(
            f"only one of {gap.policy} and {gap.other} met incidents on "
            f"{', '.join(gap.unmatched_tools)}, which their difference in ERR leaves out",
            stacklevel=1,
        )


def _plain(gap: AnyComparison | None) -> dict[str, Any] | None:
    return gap.to_dict() if gap else None
