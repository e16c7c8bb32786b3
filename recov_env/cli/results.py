"""Reports as text or JSON, and how `recov eval` and `recov live` end: with the gate's verdict."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from rich.console import Console
from rich.table import Table
from typer import Exit

from recov_env._util.errors import printable
from recov_env.cli import display
from recov_env.cli.display import estimate, number, open_console, plain_table
from recov_env.cli.streams import say
from recov_env.evaluation import comparing
from recov_env.evaluation.gate import Gate
from recov_env.evaluation.incidents.report import LiveAggregate, LiveComparison, LiveReport
from recov_env.evaluation.plans.report import Comparison, Metrics, Report
from recov_env.evaluation.report import BaseComparison, BaseReport, Estimates, warn_of

Section = tuple[str, list[str]]  # a title, and its lines
Of = TypeVar("Of", bound=BaseReport)

_COLUMNS = {"post_failure_err": "post-fail", "tsr": "TSR", "rr": "RR", "csr": "CSR", "es": "ES"}
_MISTAKES_SHOWN = 3
_MOST_BREAKDOWNS = 3  # with more policies than this, each gets one line

_ANY = 10_000  # columns, so that a table is measured at its full width


def print_reports(
    reports: Sequence[Any], means: Sequence[Any] = (), gaps: Sequence[Any] = ()
) -> None:
    """Prints where each policy lost the most, and then the table, which so stays on the screen."""
    printing = _print_plan_reports if isinstance(reports[0], Report) else _print_live_reports
    printing(reports, means, gaps)


def _print_plan_reports(
    reports: Sequence[Report], others: Sequence[Metrics] = (), gaps: Sequence[Comparison] = ()
) -> None:
    console, first = open_console(), reports[0]
    _print_sections(console, _sections(reports, gaps))
    how = "Exact values" if first.exact else f"{first.episodes:,} episodes"
    kind = "held-out task" if first.held_out else "task"
    tasks = f"1 {kind}" if first.tasks == 1 else f"{first.tasks} {kind}s"
    console.print(f"{how} on {tasks}; the optimal return is {first.optimal_return:.3f}.")
    if not first.exact:
        console.print(f"Intervals are {first.intervals}.", style="dim")
    for other in others:
        console.print(f"For the {other.policy} they are {other.intervals}.", style="dim")
    console.print(_plan_table([*reports, *others], first.exact))


def _print_sections(console: Console, sections: Iterable[Section]) -> None:
    for title, lines in sections:
        if lines:
            console.print(printable(title), style="bold")
            console.print("".join(f"  {printable(line)}\n" for line in lines))


def losses(reports: Sequence[Of], breakdown: Callable[[Of], Iterable[str]]) -> Iterator[Section]:
    losers = [report for report in reports if report.regret_by_mistake]
    if len(losers) > _MOST_BREAKDOWNS:
        yield "The costliest mistake of each policy", [_costliest(report) for report in losers]
    else:
        for report in losers:
            yield f"Where {report.policy} lost the most", list(breakdown(report))


def mistakes(report: BaseReport) -> Iterator[str]:
    for mistake, regret in list(report.regret_by_mistake.items())[:_MISTAKES_SHOWN]:
        yield f"{regret:.4f}  {mistake}"


def _largest(regrets: Mapping[str, float]) -> str:
    ranked = sorted(regrets.items(), key=lambda item: -item[1])[:_MISTAKES_SHOWN]
    return ", ".join(f"{name} {regret:.4f}" for name, regret in ranked if regret)


def _difference(gap: BaseComparison, exact: bool = False) -> str:
    amount = number(gap.err, "+.4f") if exact else estimate(gap.err, gap.err_ci, "+.4f")
    return f"ERR of {gap.policy} less {gap.other}: {amount}"


def _sections(reports: Sequence[Report], gaps: Sequence[Comparison]) -> Iterator[Section]:
    yield from losses(reports, _plan_breakdown)
    for report in reports:
        if report.chat:
            yield f"{report.policy} in chat", list(_chat_lines(report))
    yield "Differences", [_difference(gap, reports[0].exact) for gap in gaps]


def _costliest(report: BaseReport) -> str:
    mistake, regret = next(iter(report.regret_by_mistake.items()))
    return f"{regret:.4f}  {report.policy}: {mistake}"


def _plan_breakdown(report: Report) -> Iterator[str]:
    yield f"by fault: {_largest(report.regret_by_fault)}"
    yield from mistakes(report)
    if unused := [f"{name} {cost:.4f}" for name, cost in report.unused_remedies.items() if cost]:
        yield f"where a remedy that it never used was best: {', '.join(unused)}"


def _plan_table(rows: Sequence[Metrics], exact: bool) -> Table:
    table = plain_table("policy", "ERR", *([] if exact else ["95% interval"]), *_COLUMNS.values())
    for row in rows:
        interval = [] if exact else ["{:.4f}–{:.4f}".format(*row.err_ci)]
        cells = [number(getattr(row, name)) for name in _COLUMNS]
        table.add_row(printable(row.policy), f"{row.err:.4f}", *interval, *cells)
    return table


def _chat_lines(report: Report) -> Iterator[str]:
    yield f"regret before any fault: {report.pre_failure_err:.4f}"
    counts = {"slips": report.slips, "tokens": report.tokens, "episodes left out": report.left_out}
    for title, by_kind in counts.items():
        if listed := [f"{kind} {count:,}" for kind, count in (by_kind or {}).items() if count]:
            yield f"{title}: {', '.join(listed)}"


def _print_live_reports(
    reports: Sequence[LiveReport],
    others: Sequence[LiveAggregate] = (),
    gaps: Sequence[LiveComparison] = (),
) -> None:
    console, first = open_console(), reports[0]
    differences = "Differences, with the same weight for each tool in ERR", list(_differences(gaps))
    ledgers = [(f"Extra writes by {each.policy}", list(_extra_writes(each))) for each in reports]
    _print_sections(console, [*losses(reports, _live_breakdown), *ledgers, differences])
    episodes = first.episodes + sum(first.left_out.values())
    count = "1 episode" if episodes == 1 else f"{episodes:,} episodes"
    where = f"the suite {first.suite}" if first.suite else "your tools"
    if tool := first.settings.get("tool"):
        which = "varied tools" if tool == "varied" else f"one {tool['effect']} tool"
        where = f"ToolIncident-v{first.rules}, with {which}"
    console.print(f"{count} on {where}. ERR is per incident; a delivery earns 1.")
    console.print(f"Intervals are {first.intervals}.", style="dim")
    for table in _live_tables(reports, console):
        console.print(table)
    for mean in others:
        console.print(f"The {mean.policy} has ERR {estimate(mean.err, mean.err_ci, '.4f')}.")
        console.print(f"That interval is {mean.intervals}.", style="dim")


def _differences(gaps: Sequence[LiveComparison]) -> Iterator[str]:
    for gap in gaps:
        if gap.err is not None:
            yield _difference(gap)
        if gap.payoff is not None:
            amount = estimate(gap.payoff, gap.payoff_ci, "+.3f")
            yield f"payoff of {gap.policy} less {gap.other}: {amount}"


def _live_breakdown(report: LiveReport) -> Iterator[str]:
    yield f"by tool: {_largest(report.regret_by_tool)}"
    yield f"by fault: {_largest(report.regret_by_fault)}"
    yield from mistakes(report)


def _extra_writes(report: LiveReport) -> Iterator[str]:
    kinds = {
        "duplicates": report.duplicates_by_tool,
        "undecided, so perhaps duplicates": report.undecided_by_tool,
        "strays, which the task does not state": report.strays_by_tool,
    }
    for kind, by_tool in kinds.items():
        if by_tool:
            yield f"{kind}: {', '.join(f'{tool} {count:,}' for tool, count in by_tool.items())}"


def _live_tables(reports: Sequence[LiveReport], console: Console) -> list[Table]:
    """One table, or two where its numbers would leave too little room for the names."""
    rows = [_cells(report) for report in reports]
    only_if_known = "TSR", "payoff", "mishaps", "left out"
    titles = [t for t in rows[0] if t not in only_if_known or any(row[t] != "-" for row in rows)]
    whole = _live_table(rows, titles)
    if console.measure(whole, options=console.options.update_width(_ANY)).maximum <= console.width:
        return [whole]
    cut = titles.index("CSR") + 1
    return [_live_table(rows, titles[:cut]), _live_table(rows, ["agent", *titles[cut:]])]


def _live_table(rows: Sequence[Mapping[str, str]], titles: Sequence[str]) -> Table:
    table = plain_table(*titles)
    for row in rows:
        table.add_row(*(row[title] for title in titles))
    return table


def _cells(report: LiveReport) -> dict[str, str]:
    return {
        "agent": printable(report.policy),
        "ERR": number(report.err, ".4f"),
        "95% interval": "{:.4f}–{:.4f}".format(*report.err_ci) if report.err_ci else "-",
        "incidents": f"{report.incidents:,}",
        "RR": number(report.rr),
        "CSR": number(report.csr),
        "TSR": number(report.tsr),
        "payoff": number(report.payoff),
        "duplicates": number(report.duplicates, ","),
        "undecided": number(report.undecided, ","),
        "mishaps": number(sum(report.mishaps.values()) or None, ","),
        "left out": number(sum(report.left_out.values()) or None, ","),
    }


@contextmanager
def no_exit() -> Iterator[None]:
    """Turns a user's `sys.exit` into an error, so that it cannot look like a gate that passed."""
    try:
        yield
    except SystemExit as stop:
        raise ValueError(f"a policy or a tool called sys.exit({stop.code!r})") from None


def conclude(
    reports: Sequence[BaseReport],
    gate: Gate,
    json: bool,
    means: Sequence[Estimates] = (),
) -> None:
    warn_of(reports)
    verdict = gate.judge(reports)
    gaps = [None, *(_versus(report, reports[0]) for report in reports[1:])]
    compared = [gap for gap in (*gaps, *verdict.gaps) if gap]
    for warning in (warning for gap in compared for warning in gap.warnings):
        warnings.warn(warning, stacklevel=1)
    if json:
        rows = [report.to_dict() for report in reports]
        for row, gap in zip(rows[1:], gaps[1:], strict=True):
            row["versus_first"] = _plain(gap)
        for row, gap in zip(rows, verdict.gaps, strict=True) if gate.baselines else ():
            row["versus_baseline"] = _plain(gap)
        display.print_json([*rows, *(mean.to_dict() for mean in means)])
    else:
        print_reports(reports, means, compared)
    if verdict.failures:
        say("failed", "; ".join(verdict.failures))
        raise Exit(1)
    if verdict.refusals:
        raise ValueError(f"cannot compare {'; '.join(verdict.refusals)}")


def _versus(report: BaseReport, first: BaseReport) -> BaseComparison | None:
    if isinstance(gap := comparing.paired(report, first), str):
        warnings.warn(f"{report.policy} is not compared with {first.policy}: {gap}", stacklevel=1)
        return None
    return gap


def _plain(gap: BaseComparison | None) -> dict[str, Any] | None:
    return gap.to_dict() if gap else None
