"""One policy in one stored run, and a name for it that no other has."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from recov_env.evaluation.comparing import AnyReport
from recov_env.evaluation.live_report import LiveReport
from recov_env.reporting.incidents import CostlyIncident
from recov_env.reporting.transcripts import Transcript

Row = dict[str, Any]


@dataclass
class Entry:
    row: Row  # the report as it is exported, with its "run"
    report: AnyReport | str  # to pair with others; or why the records do not give it
    transcripts: list[Transcript] = field(default_factory=list)
    incidents: list[CostlyIncident] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.row["policy"])

    @property
    def is_live(self) -> bool:
        return isinstance(self.report, LiveReport)

    @property
    def tools(self) -> list[Row]:
        """Of a live agent, each tool that had regret or an extra write, the costliest first."""
        if not isinstance(report := self.report, LiveReport):
            return []
        writes = {
            "duplicates": report.duplicates_by_tool,
            "undecided": report.undecided_by_tool,
            "strays": report.strays_by_tool,
        }
        return [
            {
                "tool": tool,
                "incidents": report.incidents_by_tool.get(tool, 0),
                "regret": report.regret_by_tool.get(tool, 0.0),
                **{name: by.get(tool, 0) if report.rules else None for name, by in writes.items()},
                "undecided_arguments": ", ".join(report.undecided_arguments.get(tool, ())),
            }
            for tool in dict.fromkeys(chain(report.regret_by_tool, *writes.values()))
        ]

    @property
    def extra_writes(self) -> list[Row]:
        """Those of `tools` with a duplicate, undecided or stray write, the most first."""

        def count(row: Row) -> int:
            return sum(row[name] or 0 for name in ("duplicates", "undecided", "strays"))

        return sorted(filter(count, self.tools), key=count, reverse=True)


def distinct_names(names: Sequence[str], folders: Sequence[Path]) -> list[str]:
    """A name that several runs share gets the part of its folder that tells them apart."""
    places = [Path(os.path.normpath(folder.absolute())) for folder in folders]
    sharing: dict[str, set[Path]] = {}
    for name, place in zip(names, places, strict=True):
        sharing.setdefault(name, set()).add(place)
    labels = [
        f"{name} ({_telling_part(place, sharing[name])})" if len(sharing[name]) > 1 else name
        for name, place in zip(names, places, strict=True)
    ]
    return numbered(labels)


def numbered(labels: Sequence[str]) -> list[str]:
    """A label's second use becomes "label (2)"."""
    taken, uses, found = set(labels), Counter[str](), []
    for label in labels:
        uses[label] += 1
        while uses[label] > 1 and f"{label} ({uses[label]})" in taken:
            uses[label] += 1
        found.append(label if uses[label] == 1 else f"{label} ({uses[label]})")
        taken.add(found[-1])
    return found


def _telling_part(place: Path, places: set[Path]) -> str:
    """The shortest end of the path in which they all differ."""
    length = 1
    while len({each.parts[-length:] for each in places}) < len(places):
        length += 1
    return Path(*place.parts[-length:]).as_posix()
