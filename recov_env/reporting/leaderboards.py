"""Which policies are ranked together, and the paired differences between them."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from recov_env._util.errors import printable
from recov_env.core import defaults
from recov_env.core.incidents.costs import Costs
from recov_env.core.noise import Noise
from recov_env.envs.settings import DEFAULTS
from recov_env.evaluation.comparing import paired
from recov_env.evaluation.incidents.report import LiveReport, rules_of
from recov_env.evaluation.report import BaseComparison
from recov_env.reporting.entries import Entry, Row, numbered
from recov_env.tasks.plans.loading import OWN_NOISE_SUITES

_TOOLS_IN_TITLE = 4
_LATEST_RULES = rules_of({"env_id": defaults.INCIDENT_ENV_ID})
_LIVE_DEFAULTS = {"inject": defaults.INJECT, **dataclasses.asdict(Costs())}


class Board(NamedTuple):
    title: str
    entries: list[Entry]  # the best first
    differences: list[Row]

    @property
    def is_live(self) -> bool:
        return self.entries[0].is_live

    @property
    def ranked_by(self) -> str:
        return _ranked_by(self.entries[0])

    @property
    def rows(self) -> list[Row]:
        return [entry.row for entry in self.entries]


def boards_of(entries: Sequence[Entry]) -> list[Board]:
    groups: list[list[Entry]] = []
    # One that met no incident says little about its tools, so it joins a group after the others.
    for entry in sorted(entries, key=_by_err):
        fitting = [group for group in groups if _belongs(entry, group)]
        of_its_run = [g for g in fitting if _shares_run(entry, g)]
        if fitting:
            (of_its_run or fitting)[0].append(entry)
        else:
            groups.append([entry])
    for group in (each for each in groups if _ranked_by(each[0]) == "payoff"):
        group.sort(key=lambda entry: -entry.row["payoff"])
    titles = [_live_title(group) if group[0].is_live else _title(group[0].row) for group in groups]
    return [
        Board(title, group, list(_differences(group)))
        for title, group in zip(numbered(titles), groups, strict=True)
    ]


def _ranked_by(entry: Entry) -> str:
    return "err" if isinstance(entry.report, str) else entry.report.ranked_by


def _by_err(entry: Entry) -> tuple[bool, float]:
    return not entry.is_live, math.inf if entry.row["err"] is None else entry.row["err"]


def _belongs(entry: Entry, group: Sequence[Entry]) -> bool:
    """Whether it is ranked with a group. The two models' settings differ, so they stay apart."""
    if entry.row["settings"] != group[0].row["settings"]:
        return False
    others = [each.report for each in group if not isinstance(each.report, str)]
    return isinstance(entry.report, str) or entry.report.ranks_with(
        others, _shares_run(entry, group)
    )


def _shares_run(entry: Entry, group: Sequence[Entry]) -> bool:
    return any(each.row["run"] == entry.row["run"] for each in group)


def _differences(group: Sequence[Entry]) -> Iterator[Row]:
    """Each entry less the best above it that faced the same episodes, or why none did."""
    for place, entry in enumerate(group[1:], 1):
        refusals = []
        for other in group[:place]:
            names = {"policy": entry.name, "other": other.name}
            if not isinstance(gap := _gap(entry, other), str):
                yield gap.to_dict() | names | {"refused": None}
                break
            refusals.append(names | {"refused": gap})
        else:
            yield refusals[0]


def _gap(entry: Entry, other: Entry) -> BaseComparison | str:
    if isinstance(entry.report, str):
        return entry.report
    return other.report if isinstance(other.report, str) else paired(entry.report, other.report)


def _title(report: Row) -> str:
    settings = report["settings"]
    tasks = f"{report['tasks']} {'held-out tasks' if report['held_out'] else 'tasks'}"
    payoffs = {name: dict(DEFAULTS)[name] for name in ("budget", "effort", "harm", "gamma")}
    noise = "their own noise" if report["suite"] in OWN_NOISE_SUITES else _noise(settings["noise"])
    return ", ".join([report["suite"] or "a list", tasks, noise, *_changed(settings, payoffs)])


def _live_title(group: Sequence[Entry]) -> str:
    first = (reports := [cast(LiveReport, entry.report) for entry in group])[0]
    if first.settings.get("tool") == "varied":
        return f"ToolIncident-v{first.rules}: varied tools, costs and noise"
    if first.suite:
        subject = f"{first.suite}, {first.settings['split']} split"
    else:
        tools = sorted({tool for report in reports for tool in report.tools_called})
        more = [f"{len(tools) - _TOOLS_IN_TITLE} more"] if tools[_TOOLS_IN_TITLE:] else []
        subject = ", ".join([*tools[:_TOOLS_IN_TITLE], *more]) or "no tool called"
    parts = [_noise(first.settings["noise"], "stale"), *_changed(first.settings, _LIVE_DEFAULTS)]
    if first.incidents and not any(report.claims for report in reports if report.incidents):
        parts.append("claims left out")
    if first.rules != _LATEST_RULES:
        parts.append(f"scored by version {first.rules} of the incident rules")
    model = f"ToolIncident-v{first.rules}" if "tool" in first.settings else "Live"
    return f"{model}: {printable(subject)}; {', '.join(parts)}"


def _noise(noise: Row, *ignored: str) -> str:
    level = round(Noise(**noise).rates("").fault_rate, 9)
    return f"noise {level:g}" if Noise.at_level(level).to_dict(ignored) == noise else "custom noise"


def _changed(settings: Row, usual: Row) -> list[str]:
    """The settings that are not the usual ones, in words."""
    # A list is of the values that a suite's tasks have, which its name already says.
    given = {n: value for n in usual if not isinstance(value := settings.get(n, usual[n]), list)}
    return [f"{name} {value:g}" for name, value in given.items() if value != usual[name]]
