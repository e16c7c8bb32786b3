"""One policy in one stored run: its report, its worst episodes or incidents, and its own name."""

import heapq
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from recov_env.evaluation.incidents.report import LiveReport
from recov_env.evaluation.plans.mistakes import SLIPS
from recov_env.evaluation.report import BaseReport

Record = Mapping[str, Any]

_WORST_EPISODES = 3  # for each policy

_MOST_ON_PAGE = 240
_FEWEST_EACH, _MOST_EACH = 3, 30  # for an agent
_MOST_STEPS = 16  # of one timeline on the page

Row = dict[str, Any]


class TranscriptLine(NamedTuple):
    """One line of a transcript. Only a turn has an action."""

    speaker: str
    text: str
    action: str = ""
    best: str = ""
    regret: float = 0.0


class WorstEpisode(NamedTuple):
    number: int
    task: str
    outcome: str
    regret: float
    lines: list[TranscriptLine]


def worst_episodes(records: Iterable[tuple[int, Record]]) -> list[WorstEpisode]:
    episodes = (pair for pair in records if any(pair[1]["turns"]["regret"]))
    worst = heapq.nlargest(_WORST_EPISODES, episodes, key=lambda pair: _regret(pair[1]))
    return [
        WorstEpisode(number, one["task"], one["outcome"], _regret(one), list(_lines(one)))
        for number, one in worst
    ]


def _regret(episode: Record) -> float:
    return float(sum(episode["turns"]["regret"]))


def _lines(episode: Record) -> Iterator[TranscriptLine]:
    turns = episode["turns"]
    scores = list(zip(turns["action"], turns["best"], turns["regret"], strict=True))
    if "messages" not in episode:
        yield from (
            TranscriptLine("event", e, *score)
            for e, score in zip(turns["event"], scores, strict=True)
        )
        return
    slips = [did if did in SLIPS else None for did in turns["did"]]
    scores = [(slip or score[0], *score[1:]) for slip, score in zip(slips, scores, strict=True)]
    by_message = dict(zip(turns["message"], scores, strict=True))
    calls: dict[str, Any] = {}
    for place, message in enumerate(episode["messages"][1:], 1):
        calls |= {call["id"]: call["function"] for call in message.get("tool_calls", ())}
        text = message["content"]
        if call := calls.get(message.get("tool_call_id")):
            text = f"{call['name']}({call['arguments']})\n→ {text}"
        if text:
            yield TranscriptLine(message["role"], text, *by_message.get(place, ()))


class TimelineRow(NamedTuple):
    """An action, or the same one several times in a row. Times are seconds from the first error."""

    at: float
    until: float
    action: str
    times: int = 1
    regret: float = 0.0
    mistake: str = ""
    outcome: str = ""

    @property
    def when(self) -> str:
        return f"{self.at:g} s" if self.at == self.until else f"{self.at:g}–{self.until:g} s"

    @property
    def what(self) -> str:
        return self.action if self.times == 1 else f"{self.action} × {self.times}"


class CostlyIncident(NamedTuple):
    tool: str
    error: str  # what the agent saw
    fault: str  # what it was
    retry_after: float | None
    landed: bool
    outcome: str
    regret: float  # each time
    timeline: tuple[TimelineRow, ...]
    oracle: tuple[TimelineRow, ...]
    times: int = 1
    episode: int = 0  # the first in which it happened

    @property
    def total(self) -> float:
        return self.times * self.regret

    def to_row(self) -> dict[str, Any]:
        lines = {"timeline": self.timeline, "oracle": self.oracle}
        texts = {key: "; ".join(f"{s.when} {s.what}" for s in lines[key]) for key in lines}
        return self._asdict() | texts


def costly_incidents(records: Iterable[tuple[int, Record]]) -> list[CostlyIncident]:
    """The distinct incidents with regret, those that cost the most in all first."""
    counts, first = Counter[CostlyIncident](), dict[CostlyIncident, int]()
    for number, record in records:
        for incident in (_costly(each) for each in record["incidents"] if each.get("regret")):
            counts[incident] += 1
            first.setdefault(incident, number)
    found = [each._replace(times=times, episode=first[each]) for each, times in counts.items()]
    return sorted(found, key=lambda each: -each.total)


def room_for_each(agents: int) -> int:
    """How many of an agent's incidents the page shows."""
    return max(_FEWEST_EACH, min(_MOST_EACH, _MOST_ON_PAGE // agents))


def shortened(steps: Sequence[TimelineRow]) -> list[TimelineRow]:
    """A timeline whose middle, if it is long, becomes one step that keeps its regret."""
    if len(steps) <= _MOST_STEPS:
        return list(steps)
    head, middle, tail = steps[: _MOST_STEPS - 3], steps[_MOST_STEPS - 3 : -2], steps[-2:]
    regret = sum(step.regret for step in middle)
    rest = TimelineRow(middle[0].at, middle[-1].until, f"{len(middle)} more steps", regret=regret)
    return [*head, rest, *tail]


def _costly(incident: Record) -> CostlyIncident:
    facts = "tool", "error", "fault", "retry_after", "landed", "outcome", "regret"
    lines = {name: _steps(incident[name]) for name in ("timeline", "oracle")}
    fields: dict[str, Any] = {name: incident[name] for name in facts} | lines
    return CostlyIncident(**fields)


def _steps(entries: Iterable[Record]) -> tuple[TimelineRow, ...]:
    steps: list[TimelineRow] = []
    for entry in entries:
        at, words = entry["at"], (entry.get("mistake", ""), entry.get("outcome", ""))
        step = TimelineRow(at, entry.get("until", at), entry["action"], 1, entry["regret"], *words)
        if steps and steps[-1]._replace(times=1, regret=step.regret) == step:
            last = steps.pop()
            step = last._replace(times=last.times + 1, regret=last.regret + step.regret)
        steps.append(step)
    return tuple(steps)


@dataclass
class Entry:
    """One policy of one stored run, as the page shows it."""

    row: Row  # the report as it is exported, with its "run"
    report: BaseReport | str  # to pair with others; or why the records do not give it
    transcripts: list[WorstEpisode] = field(default_factory=list)
    incidents: list[CostlyIncident] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.row["policy"])

    @property
    def is_live(self) -> bool:
        return isinstance(self.report, LiveReport)

    @property
    def tools(self) -> list[Row]:
        """A row for each live tool that had regret or an extra write, the costliest first."""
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
        """The rows of `tools` with a duplicate, undecided or stray write, the most first."""

        def count(row: Row) -> int:
            return sum(row[name] or 0 for name in ("duplicates", "undecided", "strays"))

        return sorted(filter(count, self.tools), key=count, reverse=True)


def distinct_names(names: Sequence[str], folders: Sequence[Path]) -> list[str]:
    """The names, each shared one with the part of its folder that tells the runs apart."""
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
    """The labels made distinct: one's second use becomes "label (2)"."""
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
