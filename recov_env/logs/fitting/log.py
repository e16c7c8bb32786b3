"""A log's calls, classified, and sorted so that each follows the one that it may be a retry of."""

import functools
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recov_env._util.errors import brief, commonest
from recov_env._util.files import files_in
from recov_env._util.masking import anonymous, tool_name
from recov_env.core.classifier import Classifier
from recov_env.logs.fitting import ordering
from recov_env.logs.fitting.ordering import Call, Numbering, table_of
from recov_env.logs.reading import times
from recov_env.logs.reading.calls import LONGEST_ERROR, CallBatch, CallOutcome, plain_text
from recov_env.logs.reading.reader import read_calls
from recov_env.logs.reading.rows import ReadSummary

UNKNOWN = -1  # a call that failed in a way that could not be classified
MOST_LISTED = 1000

_FILES = [
    "*.[ct]sv",
    "*.jtl",
    "*.json",
    "*.jsonl",
    "*.ndjson",
    "*.log",
    "*.log[.-]*",
    "*.parquet",
    "*.eval",
]
_LONGEST_WAIT = 9  # characters; a longer Retry-After may be a moment
_SPREADSHEET_DAYS = (36_526, 55_000)  # from the year 2000 to 2050


@dataclass
class LogSummary:
    """What became of the log's rows."""

    readings: list[ReadSummary] = field(default_factory=list)  # one for each file
    tools: Numbering = field(default_factory=Numbering)  # calls carry the numbers
    order: ordering.Order = field(default_factory=ordering.Order)
    rows: int = 0
    unclassified: int = 0
    listed: list[str] = field(default_factory=list)  # the first of those
    has_times: bool = True
    repeated_spans: int = 0  # left out, and not counted as rows

    def set_aside(self, problem: str, prefix: str) -> None:
        self.unclassified += 1
        if len(self.listed) < MOST_LISTED:
            place, colon, cause = problem.partition(": ")
            self.listed.append(f"{prefix}{place}{colon}{anonymous(cause)}")


@contextmanager
def open_log(
    paths: Sequence[Path],
    columns: Mapping[str, str],
    time_format: str | None,
    classifier: Classifier,
    window: float = 120,
) -> Iterator[tuple[LogSummary, Iterator[Call]]]:
    """A log's summary and its calls in order. With no id, a retry comes within `window` seconds."""
    summary, path = LogSummary(), paths[0] if len(paths) == 1 else "the log"
    with _files_of(paths) as files, table_of(**ordering.COLUMNS) as table:

        def every_time() -> Iterator[object]:
            for file in files:
                with suppress(ValueError):
                    yield from (t for calls in read_calls(file, columns, len) for t in calls.starts)

        coder = _Coder(times.TimeReader(time_format, every_time), classifier, summary)
        for file, is_named in files.items():
            prefix = "" if len(files) == 1 else f"{file}, "
            batches = _calls_in(file, columns, summary, prefix, may_pass_over=not is_named)
            table.fill(coder.columns(calls, file, prefix) for calls in batches)
        summary.listed.sort(key=_line_and_item)
        if summary.unclassified * 2 > summary.rows or not summary.rows:
            causes = summary.listed or [note for each in summary.readings for note in each.notes]
            cause = commonest(causes) if causes else "it has no rows or tool calls"
            raise ValueError(f"most of {path} cannot be read as calls: {cause}")
        first, last = table.run("SELECT min(time), max(time) FROM calls")
        if _SPREADSHEET_DAYS[0] < first <= last < _SPREADSHEET_DAYS[1]:
            raise ValueError(
                f"{path}: times such as {first:g} could be a spreadsheet's days; "
                "export them as ISO dates or epoch seconds"
            )
        summary.repeated_spans = ordering.drop_repeated_spans(table)
        summary.rows -= summary.repeated_spans
        yield summary, ordering.in_order(table, summary.order, window)


@contextmanager
def _files_of(paths: Sequence[Path]) -> Iterator[dict[Path, bool]]:
    """The log's files, each with whether it was named or only in a folder. A pipe is copied."""
    files: dict[Path, bool] = {}
    with tempfile.TemporaryDirectory(prefix="recov-fit-") as folder:
        for path in paths:
            if path.is_dir():
                files |= dict.fromkeys(files_in(path, *_FILES), False)
            elif path.is_fifo():
                with path.open("rb") as pipe, (saved := Path(folder, path.name)).open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
                files[saved] = True
            else:
                files[path] = True
        yield files


def _calls_in(
    file: Path, columns: Mapping[str, str], summary: LogSummary, prefix: str, may_pass_over: bool
) -> Iterator[CallBatch]:
    """A file's calls. With `may_pass_over`, one that fails before its first call is only noted."""

    def broken(problem: str) -> None:
        summary.rows += 1
        summary.set_aside(problem.removeprefix(f"{file}, "), prefix)

    summary.readings.append(reading := ReadSummary())
    has_calls = False
    try:
        for batch in read_calls(file, columns, broken, reading):
            has_calls = True
            yield batch
    except ValueError as problem:
        if has_calls or not may_pass_over:
            raise
        summary.readings[-1] = ReadSummary(notes=[f"a file was passed over: {problem}"])


def _line_and_item(problem: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,18}", problem.partition(": ")[0])]


class _Coder:
    """Turns calls into the numbers of `ordering.COLUMNS`, and sets aside those that it cannot."""

    def __init__(
        self, clock: times.TimeReader, classifier: Classifier, summary: LogSummary
    ) -> None:
        self._clock, self._summary = clock, summary
        # Most calls are to a tool that was called before, and end like some other.
        self._tool = functools.lru_cache(4096, typed=True)(self._tool_number)
        self._classify = functools.lru_cache(1024)(functools.partial(_classified, classifier))

    def columns(self, calls: CallBatch, file: Path, prefix: str) -> Iterable[Iterable[Any]]:
        summary, problems = self._summary, dict[int, str]()
        summary.rows += len(calls.places)
        summary.has_times &= calls.are_timed
        summary.order.has_runs |= calls.are_of_runs
        starts, ends = calls.starts, calls.ends
        if calls.are_timed:
            starts = self._seconds(file, calls, starts, problems)
            if any(ends):
                known = [end or start for end, start in zip(ends, calls.starts, strict=True)]
                ends = self._seconds(file, calls, known, problems)
            else:
                ends = starts
        tools = list(map(self._tool, calls.tools))
        if None in tools or None in calls.outcomes:
            problems = dict(self._unreadable(calls)) | problems
        events, hints = zip(*self._diagnoses(calls, starts), strict=True)
        unknown = [n for n, e in enumerate(events) if e == UNKNOWN] if UNKNOWN in events else []
        for n in sorted({*problems, *unknown}):
            problem = problems.get(n) or _told(calls.outcomes[n])
            summary.set_aside(f"{calls.place(n)}: {problem}", prefix)
        labels = calls.requests, calls.callers, calls.arguments, calls.spans, calls.parents
        ids = (_ids(each, len(tools)) for each in labels)
        found = tools, starts, ends, events, hints, calls.attempts or [None] * len(tools), *ids
        if not problems:
            return found
        are_kept = [n not in problems for n in range(len(tools))]
        return (itertools.compress(column, are_kept) for column in found)

    def _seconds(
        self, file: Path, calls: CallBatch, given: Sequence[Any], problems: dict[int, str]
    ) -> list[float]:
        if (found := self._clock.all_alike(given)) is not None:
            return found
        found = []
        for n, each in enumerate(given):
            try:
                found.append(self._clock.seconds(each))
            except times.AmbiguousTimeError as ambiguity:
                raise ValueError(f"{file}, {calls.place(n)}: {ambiguity}") from None
            except ValueError as problem:
                problems.setdefault(n, str(problem))
                found.append(0)
        return found

    def _tool_number(self, written: object) -> int | None:
        return self._summary.tools[name] if (name := tool_name(plain_text(written))) else None

    def _unreadable(self, calls: CallBatch) -> Iterator[tuple[int, str]]:
        for n, (tool, outcome) in enumerate(zip(calls.tools, calls.outcomes, strict=True)):
            if self._tool(tool) is None:
                yield n, "the span does not name its tool" if calls.spans else "no tool"
            elif outcome is None:
                yield n, f"{brief(tool_name(plain_text(tool)))} has no result"

    def _diagnoses(self, calls: CallBatch, starts: Sequence[float]) -> Iterator[tuple[int, Any]]:
        found = {each: self._classify(each, None) for each in set(calls.outcomes)}
        if not (dated := {each for each in found if each and each.retry_after[_LONGEST_WAIT:]}):
            return map(found.__getitem__, calls.outcomes)
        return (
            self._classify(each, now) if each in dated else found[each]
            for each, now in zip(calls.outcomes, starts, strict=True)
        )


def _classified(
    classifier: Classifier, outcome: CallOutcome | None, now: float | None
) -> tuple[int, float | None]:
    """The event, and the seconds of its Retry-After."""
    found = outcome.diagnosis(classifier, now) if outcome else None
    return (int(found.event), found.retry_after) if found else (UNKNOWN, None)


def _told(outcome: CallOutcome | None) -> str:
    assert outcome
    text = anonymous((outcome.error or outcome.message)[:LONGEST_ERROR])  # before it is cut short
    return f"status {brief(outcome.status)}, error {brief(text)}"


def _ids(labels: Sequence[str], count: int) -> Iterable[int]:
    """The labels as hashes, so that only those go to the disk. That of a blank is 0."""
    return map(hash, labels) if labels else itertools.repeat(0, count)
