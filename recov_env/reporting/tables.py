"""Findings as flat tables, for CSV and W&B."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from recov_env.reporting.entries import Entry, Row
from recov_env.reporting.report_data import ReportData

_NOT_IN_TABLES = "regret_by_mistake", "warnings", "intervals", "settings"
_BY_TOOL = "_by_tool", "undecided_arguments", "undeclared_reads"  # a tool never names a column
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def tables(findings: ReportData) -> dict[str, list[Row]]:
    named = _of_policies(findings, live=False)
    named |= {f"live_{name}": rows for name, rows in _of_policies(findings, live=True).items()}
    curves = [{"run": run, **point} for run, points in findings.curves.items() for point in points]
    named |= {"law": findings.cells, "curves": curves}
    named["losses"] = [{"run": run, **p} for run, points in findings.losses.items() for p in points]
    for table, key in (("pipeline_contrasts", "contrasts"), ("pipeline_curves", "curve")):
        named[table] = [
            {"run": study["run"], "experiment": name, **row}
            for study in findings.studies
            for name, found in study["experiments"].items()
            for row in found.get(key, ())
        ]
    return {name: [dict(_flat(row)) for row in rows] for name, rows in named.items() if rows}


def _of_policies(findings: ReportData, live: bool) -> dict[str, list[Row]]:
    """The tables of live policies, or of the others, as ERR has another unit in each."""
    boards = [board for board in findings.boards if board.is_live == live]
    named = {
        "leaderboard": [{"leaderboard": each.title, **row} for each in boards for row in each.rows],
        "differences": findings.differences(live),
    }
    for entry in (each for each in findings.entries if each.is_live == live):
        for name, row in _details(entry):
            whose = {"run": entry.row["run"], "policy": entry.name}
            named.setdefault(name, []).append(whose | row)
    return named


def _details(entry: Entry) -> Iterator[tuple[str, Row]]:
    """Rows, each after its table's name."""
    report = entry.row
    for mistake, regret in report["regret_by_mistake"].items():
        yield "mistakes", {"mistake": mistake, "regret": regret}
    yield from (("tools", row) for row in entry.tools)
    yield from (("warnings", {"warning": warning}) for warning in report["warnings"])
    yield from (("incidents", incident.to_row()) for incident in entry.incidents)


def _flat(row: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if name in _NOT_IN_TABLES or (isinstance(value, Mapping) and name.endswith(_BY_TOOL)):
            continue
        if name.endswith("_ci"):
            yield from zip((f"{name}_low", f"{name}_high"), value or (None, None), strict=True)
        elif isinstance(value, Mapping):
            yield from ((f"{name}.{key}", each) for key, each in value.items())
        elif name == "unmatched_tools":
            yield name, ", ".join(value)
        else:
            yield name, value


def columns_of(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def csv_bytes(rows: Sequence[Row]) -> bytes:
    writer = csv.DictWriter(text := io.StringIO(), columns_of(rows))
    writer.writeheader()
    writer.writerows({name: _as_text(value) for name, value in row.items()} for row in rows)
    # Spreadsheets take a file for UTF-8 only if it begins with a byte order mark.
    return text.getvalue().encode("utf-8-sig", "replace")


def _as_text(value: object) -> object:
    """A cell's value, with a leading apostrophe if a spreadsheet would take it for a formula."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value
