"""Live reports as text: where each agent lost the most, then a table that compares them."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console
from rich.table import Table

from recov_env._util.errors import printable
from recov_env.cli.display import estimate, number, open_console, plain_table
from recov_env.cli.report_display import difference, largest, losses, mistakes, print_sections
from recov_env.evaluation.comparing import LiveAggregate, LiveComparison
from recov_env.evaluation.live_report import LiveReport

_ANY = 10_000  # columns, so that a table is measured at its full width


def print_reports(
    reports: Sequence[LiveReport],
    others: Sequence[LiveAggregate] = (),
    gaps: Sequence[LiveComparison] = (),
) -> None:
    """The table comes last, so that it is what stays on the screen."""
    console, first = open_console(), reports[0]
    differences = "Differences, with the same weight for each tool in ERR", list(_differences(gaps))
    ledgers = [(f"Extra writes by {each.policy}", list(_extra_writes(each))) for each in reports]
    print_sections(console, [*losses(reports, _breakdown), *ledgers, differences])
    episodes = first.episodes + sum(first.left_out.values())
    count = "1 episode" if episodes == 1 else f"{episodes:,} episodes"
    where = f"the suite {first.suite}" if first.suite else "your tools"
    if tool := first.settings.get("tool"):
        which = "varied tools" if tool == "varied" else f"one {tool['effect']} tool"
        where = f"ToolIncident-v{first.rules}, with {which}"
    console.print(f"{count} on {where}. ERR is per incident; a delivery earns 1.")
    console.print(f"Intervals are {first.intervals}.", style="dim")
    for table in _tables(reports, console):
        console.print(table)
    for mean in others:
        console.print(f"The {mean.policy} has ERR {estimate(mean.err, mean.err_ci, '.4f')}.")
        console.print(f"That interval is {mean.intervals}.", style="dim")


def _differences(gaps: Sequence[LiveComparison]) -> Iterator[str]:
    for gap in gaps:
        if gap.err is not None:
            yield difference(gap)
        if gap.payoff is not None:
            amount = estimate(gap.payoff, gap.payoff_ci, "+.3f")
            yield f"payoff of {gap.policy} less {gap.other}: {amount}"


def _breakdown(report: LiveReport) -> Iterator[str]:
    yield f"by tool: {largest(report.regret_by_tool)}"
    yield f"by fault: {largest(report.regret_by_fault)}"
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


def _tables(reports: Sequence[LiveReport], console: Console) -> list[Table]:
    """One table, or two where its numbers would leave too little room for the names."""
    rows = [_cells(report) for report in reports]
    only_if_known = "TSR", "payoff", "crashes"
    titles = [t for t in rows[0] if t not in only_if_known or any(row[t] != "-" for row in rows)]
    whole = _table(rows, titles)
    if console.measure(whole, options=console.options.update_width(_ANY)).maximum <= console.width:
        return [whole]
    cut = titles.index("CSR") + 1
    return [_table(rows, titles[:cut]), _table(rows, ["agent", *titles[cut:]])]


def _table(rows: Sequence[Mapping[str, str]], titles: Sequence[str]) -> Table:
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
        "crashes": number(sum(report.mishaps.values()) or None, ","),
    }
