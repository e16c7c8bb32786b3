"""Results on standard output, and progress on standard error."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from recov_env.errors import printable
from recov_env.evaluation.comparing import Comparison
from recov_env.evaluation.metrics import Metrics
from recov_env.evaluation.report import Report

_COLUMNS = {"post_failure_err": "post-fail", "tsr": "TSR", "rr": "RR", "csr": "CSR", "es": "ES"}
_MISTAKES_SHOWN = 3


def open_console(stderr: bool = False) -> Console:
    """Markup is off, so that users' text stays text. A pipe gets lines that are not wrapped."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 200
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """While it shows, whatever a policy or a library prints goes to standard error too."""
    console = open_console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with redirect_stdout(sys.stderr), bar:
        yield bar


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_reports(
    reports: Sequence[Report], others: Sequence[Metrics] = (), gaps: Sequence[Comparison] = ()
) -> None:
    console, first = open_console(), reports[0]
    how = "Exact values" if first.exact else f"{first.episodes:,} episodes"
    tasks = f"{first.tasks} {'held-out ' * first.held_out}task{'s' * (first.tasks > 1)}"
    console.print(f"{how} on {tasks}; the optimal return is {first.optimal_return:.3f}.")
    console.print(_table([*reports, *others], first.exact))
    for gap in gaps:
        interval = "" if first.exact else " [{:+.4f}, {:+.4f}]".format(*gap.err_ci)
        console.print(printable(f"ERR of {gap.policy} less {gap.other}: {gap.err:+.4f}{interval}"))
    for report in reports:
        if report.regret_by_mistake:
            console.print(f"\nWhere {printable(report.policy)} lost the most", style="bold")
            console.print(f"  by fault: {_largest_faults(report)}")
            for mistake, regret in list(report.regret_by_mistake.items())[:_MISTAKES_SHOWN]:
                console.print(f"  {regret:.4f}  {mistake}")
            if unused := [
                f"{name} {cost:.4f}" for name, cost in report.unused_remedies.items() if cost
            ]:
                console.print(f"  where a remedy that it never used was best: {', '.join(unused)}")
        if report.chat:
            console.print(f"\n{printable(report.policy)} in chat", style="bold")
            console.print("\n".join(f"  {line}" for line in _chat_lines(report)))
    if not first.exact:
        console.print(f"\nIntervals are {first.intervals}.", style="dim")
    for other in others:
        console.print(f"For the {other.policy} they are {other.intervals}.", style="dim")


def plain_table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for title in others:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def estimate(
    value: float | None, interval: Sequence[float] | None, form: str, between: str = " "
) -> str:
    if value is None or interval is None:
        return "-"
    return f"{value:{form}}{between}[{interval[0]:{form}}, {interval[1]:{form}}]"


def _table(rows: Sequence[Metrics], exact: bool) -> Table:
    table = plain_table("policy", "ERR", *([] if exact else ["95% interval"]), *_COLUMNS.values())
    for row in rows:
        interval = [] if exact else ["{:.4f}–{:.4f}".format(*row.err_ci)]
        values = [getattr(row, name) for name in _COLUMNS]
        cells = ["-" if value is None else f"{value:.3f}" for value in values]
        table.add_row(printable(row.policy), f"{row.err:.4f}", *interval, *cells)
    return table


def _chat_lines(report: Report) -> Iterator[str]:
    yield f"regret before any fault: {report.pre_failure_err:.4f}"
    counts = {"slips": report.slips, "tokens": report.tokens, "episodes left out": report.left_out}
    for title, by_kind in counts.items():
        if listed := [f"{kind} {count:,}" for kind, count in (by_kind or {}).items() if count]:
            yield f"{title}: {', '.join(listed)}"


def _largest_faults(report: Report) -> str:
    ranked = sorted(report.regret_by_fault.items(), key=lambda item: -item[1])[:_MISTAKES_SHOWN]
    return ", ".join(f"{kind} {regret:.4f}" for kind, regret in ranked if regret)
