"""What a report shows, read from stored runs."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from recov_env.evaluation import stored
from recov_env.evaluation.report import BaseReport
from recov_env.evaluation.run_store import CURVE, LOSSES, Run, runs_in
from recov_env.reporting.entries import Entry, Row, costly_incidents, distinct_names, worst_episodes
from recov_env.reporting.leaderboards import Board, boards_of
from recov_env.studies.law.cells import Cell
from recov_env.studies.law.sweep import CELLS


@dataclass
class ReportData:
    entries: list[Entry] = field(default_factory=list)
    boards: list[Board] = field(default_factory=list)
    curves: dict[str, list[Row]] = field(default_factory=dict)
    cells: list[Cell] = field(default_factory=list)
    studies: list[Row] = field(default_factory=list)
    losses: dict[str, list[Row]] = field(default_factory=dict)
    unfinished: list[str] = field(default_factory=list)

    @property
    def reports(self) -> list[Row]:
        """The rows of the reports whose ERR is per episode."""
        return [entry.row for entry in self.entries if not entry.is_live]

    def differences(self, live: bool) -> list[Row]:
        boards = [board for board in self.boards if board.is_live == live]
        return [{"leaderboard": each.title, **row} for each in boards for row in each.differences]

    def to_dict(self) -> Row:
        return {
            "reports": self.reports,
            "differences": self.differences(live=False),
            "live_reports": [entry.row for entry in self.entries if entry.is_live],
            "live_differences": self.differences(live=True),
            "curves": self.curves,
            "cells": self.cells,
            "studies": self.studies,
            "losses": self.losses,
        }


def gather(folders: Iterable[Path]) -> ReportData:
    findings, runs = ReportData(), dict[Path, Path]()
    for folder in (each for given in folders for each in runs_in(given)):
        runs.setdefault(folder.resolve(), folder)
    for folder in runs.values():
        with stored.opened(folder) as (settings, run):
            _add(findings, settings, run)
    rows = [entry.row for entry in findings.entries]
    names = distinct_names([row["policy"] for row in rows], [Path(row["run"]) for row in rows])
    for row, name in zip(rows, names, strict=True):
        row["policy"] = name
    findings.boards = boards_of(findings.entries)
    return findings


def _add(findings: ReportData, settings: Row, run: Run) -> None:
    name, result = str(run.folder), run.result()
    if not (is_complete := stored.is_complete(settings, run)):
        findings.unfinished.append(name)
        warnings.warn(f"the run in {name} is not complete", stacklevel=1)
    if settings["command"] == "law":
        findings.cells += run.records(CELLS).values()
    elif settings["command"] == "pipeline":
        findings.studies += [{"run": name, **result}] if result else []
    elif settings["command"] == "paladin train":
        findings.losses[name] = list(run.records(LOSSES).values())
    elif settings["command"] == "grpo":
        warnings.warn(f"{name} is left out: report on recov eval of its policy.yaml", stacklevel=1)
    elif settings["command"] == "train":
        label = f"{settings['recipe']['algorithm']} ({name})"
        findings.curves[label] = list(run.records(CURVE).values())
        if result and stored.is_live(settings):
            findings.entries.append(entry := _live_entries(settings, run)[0])
            entry.row["policy"] = label
        elif result:
            findings.entries.append(_entry(result[0] | {"policy": label}, settings, 0, run))
    elif stored.is_live(settings):
        findings.entries += _live_entries(settings, run) if is_complete else []
    elif is_complete:
        findings.entries += [_entry(row, settings, n, run) for n, row in enumerate(result)]


def _entry(row: Row, settings: Row, index: int, run: Run) -> Entry:
    report: BaseReport | str
    try:
        report = stored.report_of(row, settings, index, run)
    except ValueError as refusal:
        report = str(refusal)
    transcripts = worst_episodes(run.each(f"episodes/{index}"))
    return Entry({"run": str(run.folder), **row}, report, transcripts=transcripts)


def _live_entries(settings: Row, run: Run) -> list[Entry]:
    return [
        Entry(
            {"run": str(run.folder), **report.to_dict()},
            report,
            incidents=costly_incidents(run.each(f"episodes/{index}")),
        )
        for index, report in enumerate(stored.live_reports_of(settings, run))
    ]
