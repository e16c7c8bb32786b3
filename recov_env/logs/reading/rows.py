"""What the cells of a plain log mean: from a batch of its rows to calls."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from recov_env.core.classifier.statuses import BLANKS, NO_ERROR, SUCCESS, read_status
from recov_env.logs.reading.calls import CallBatch, CallOutcome, plain_text, plain_texts
from recov_env.logs.reading.values import exit_words

Cells = Mapping[str, Sequence[Any]]  # by field, for those that the rows have

VERBS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d")

_TOLD = [
    "status",
    "exit_code",
    "error",
    "failed",
    "success",
    "level",
    "message",
    "exception_type",
    "retry_after",
]
_OF_A_SUMMARY = "Number of samples in transaction"  # JMeter's words for a row that sums others
_OF_A_REQUEST = "http_reqs"  # of k6's nine or so metrics, the one with a row for each request
_NOT_ENDED = re.compile(
    r"(?i)^(?:starting|calling)\b|(?<![a-z])(?:start(?:ed)?|begin|pending|running|queued)\W*$"
)
_EXIT_CODE = re.compile(r"(-?\d{1,10})(?:\.0)?")
_HTTP_STATUS = re.compile(r"[1-5]\d\d\b")
_PROGRAM = re.compile(r"\s*(?:\w+=\S*\s+)*(?:\S*/)?([\w.+-]*)")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_FAILING_LEVELS = ("error", "critical", "fatal")


def _in_any_case(*words: str) -> set[str]:
    return {case(word) for word in words for case in (str.lower, str.upper, str.title)}


_TOTALS = _in_any_case("total", "totals", "grand total", "sum", "aggregated")
_BLANKS = _in_any_case(*BLANKS) - {""} | {"NaN"}


class Habits(NamedTuple):
    """What a log has shown so far of how it writes outcomes."""

    marks_successes: bool = False  # so a row that tells nothing is not the end of a call
    has_http_statuses: bool = False  # so 0 stands for no reply, and is not gRPC's success
    has_metrics: bool = False  # as k6 writes them

    def after(self, cells: Cells) -> "Habits":
        statuses = [str(each) for each in set(cells.get("status", ()))]
        marks = (
            *(read_status(each) is SUCCESS for each in statuses),
            *(_flag(each) for each in set(cells.get("success", ()))),
            *(_flag(each) is False for each in set(cells.get("failed", ()))),
            *(_flag(each) is False for each in set(cells.get("exit_code", ()))),
        )
        return Habits(
            self.marks_successes or any(marks),
            self.has_http_statuses or any(map(_HTTP_STATUS.match, statuses)),
            self.has_metrics or _OF_A_REQUEST in cells.get("metric", ()),
        )


@dataclass
class ReadSummary:
    """How a file was read."""

    columns: dict[str, str] = field(default_factory=dict)  # the file's name for each field
    notes: list[str] = field(default_factory=list)
    habits: Habits = field(default_factory=Habits)
    left_out: int = 0  # rows that are not the end of one call


def calls_of(
    places: Sequence[int | str], cells: Cells, reading: ReadSummary
) -> Iterator[CallBatch]:
    """The rows as at most one batch of calls, less those that sum up others or tell no outcome."""
    blank, reading.habits = [None] * len(places), reading.habits.after(cells)
    times, tools = cells.get("time", blank), _tools(cells, blank)
    told = (cells.get(name, blank) for name in _TOLD)
    outcomes = list(map(_outcome_reader(reading.habits), *told))
    if reading.habits.has_metrics:
        metrics = zip(outcomes, cells.get("metric", blank), strict=True)
        outcomes = [outcome if metric == _OF_A_REQUEST else None for outcome, metric in metrics]
    if None in outcomes or not all(times) or not _TOTALS.isdisjoint(times):
        are_calls = list(map(_is_call, times, tools, outcomes))
        if left_out := are_calls.count(False):
            reading.left_out += left_out
            kept = {name: [*itertools.compress(each, are_calls)] for name, each in cells.items()}
            if places := list(itertools.compress(places, are_calls)):
                yield from calls_of(places, kept, reading)
            return
    if "date" in cells:
        times = list(map(_dated, times, cells["date"]))
    ends = cells.get("end", ())
    # Only JMeter's durations are sure to be in milliseconds, and to run from the row's time.
    if reading.columns.get("time") == "timeStamp" and "elapsed" in cells:
        ends = list(map(_end_of, times, cells["elapsed"]))
    requests, callers = _labels(cells.get("request", ())), _labels(cells.get("caller", ()))
    attempts = list(map(_attempt, cells.get("attempt", ())))
    yield CallBatch(places, tools, times, ends, outcomes, requests, callers, attempts)


def _tools(cells: Cells, blank: Sequence[None]) -> Sequence[Any]:
    if cells.keys().isdisjoint(("method", "path", "command")):
        return cells.get("tool", blank)
    return list(map(_tool, *(cells.get(n, blank) for n in ("tool", "method", "path", "command"))))


def _tool(tool: Any, method: Any, path: Any, command: Any) -> Any:
    """A row's tool: its name, or else a request's method and path, or a command's program."""
    if (not tool or tool in VERBS) and path and path not in _BLANKS:
        tool, method = path, tool or method
    if method in VERBS and str(tool).startswith(("/", "http:", "https:")):
        return f"{method} {tool}"
    program = _PROGRAM.match(str(command)) if command and not tool else None
    return program[1] if program else tool


def _is_call(time: Any, tool: Any, outcome: CallOutcome | None) -> bool:
    return bool(outcome) and (time or tool) not in _TOTALS


def _dated(time: Any, date: Any) -> Any:
    is_apart = date and date != time and isinstance(time, str) and TIME_OF_DAY.match(time)
    return f"{str(date).strip()} {time.strip()}" if is_apart else time


def _end_of(time: Any, elapsed: Any) -> int | None:
    return int(time) + int(elapsed) if str(time).isdecimal() and str(elapsed).isdecimal() else None


def _labels(cells: Sequence[Any]) -> list[str]:
    texts = plain_texts(cells)
    return texts if _BLANKS.isdisjoint(texts) else ["" if t in _BLANKS else t for t in texts]


def _attempt(cell: Any) -> int | None:
    text = str(cell).strip().removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 10 else None


@functools.cache
def _outcome_reader(habits: Habits) -> Any:
    """`_outcome` with a memory, since most calls end like some other."""
    return functools.lru_cache(1024, typed=True)(functools.partial(_outcome, habits))


def _outcome(habits: Habits, *cells: Any) -> CallOutcome | None:
    """How a row's call ended, from the cells of `_TOLD`. None if it is not the end of one call."""
    status, exit_code, error, failed, success, level, message, kind, retry_after = cells
    flag = _flag(failed)
    if flag is None and (worked := _flag(success)) is not None:
        flag = not worked
    if error and _flag(error):
        flag, error = True, None
    if code := _EXIT_CODE.fullmatch(str(exit_code).strip()):
        flag = bool(flag or int(code[1]))
        error = exit_words(code[1], error or message) if int(code[1]) else error
    status, error, kind = plain_text(status), error if _says(error) else None, kind or None
    if status in ("0", "0.0") and habits.has_http_statuses:
        status, flag = "", True
    is_marked = flag is not None or error or _says(kind) or status.lower() not in BLANKS
    if str(message).startswith(_OF_A_SUMMARY) or (flag is None and _NOT_ENDED.search(status)):
        return None
    if not is_marked and str(level).lower() in _FAILING_LEVELS:
        flag = True
    elif not is_marked and _says(message) and _NOT_ENDED.search(str(message)[:200]):
        return None
    elif not is_marked and not _says(message if cells[2] is None else None):
        if habits.marks_successes:
            return None
        flag = False  # in such a log only failures leave a mark
    return CallOutcome(flag, status, *map(plain_text, (error, message or None, kind, retry_after)))


def _flag(cell: object) -> bool | None:
    return None if cell is None else _FLAGS.get(str(cell).strip().lower().removesuffix(".0"))


def _says(cell: object) -> bool:
    return bool(cell) and str(cell).strip().lower() not in NO_ERROR
