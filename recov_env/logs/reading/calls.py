"""What every format is read into."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from unicodedata import normalize

from recov_env._util.errors import encodable
from recov_env.core.classifier import Classifier, Diagnosis, reports_failure
from recov_env.core.fault_kinds import Event
from recov_env.core.tools.schemas import ToolSchema

LONGEST_ERROR = 10_000  # characters of one that are read

_TRACEBACK = "Traceback (most recent call last):"


@dataclass(slots=True)
class LoggedCall:
    """One call as it was recorded. None stands for what was not."""

    tool: Any
    arguments: Any = None  # often still as JSON text
    result: Any = None
    is_answered: bool = True

    failed: bool | None = None  # the record's own flag
    is_flag_sure: bool = False  # whatever the result's words say
    status: Any = None
    error: Any = None  # a text that is there only if something went wrong
    message: Any = None  # a text that a success may have too
    exception_type: Any = None
    retry_after: Any = None

    start: Any = None  # as written. A transcript with no times counts its results instead.
    end: Any = None
    is_timed: bool = True  # whether those two are times
    request: Any = None  # the same for a call and its retries

    @property
    def has_failed(self) -> bool:
        """Whether its flag or its words say so. Frameworks flag a caught error as a success."""
        has_words = self.result is not None and not self.is_flag_sure
        return bool(self.failed) or (has_words and reports_failure(self.result))

    def outcome(self) -> "CallOutcome | None":
        """How the call ended, or None if it has no result."""
        if not self.is_answered:
            return None
        failed = self.has_failed or self.failed
        message = self.message or (self.result if failed else None)
        told = self.status, self.error or None, message, self.exception_type, self.retry_after
        if failed is False and told == (None,) * 5:
            return _WORKED
        return CallOutcome(failed, *map(plain_text, told))


class CallOutcome(NamedTuple):
    """How a call ended: the fields of a `LoggedCall` that the classifier reads, as text."""

    failed: bool | None
    status: str = ""
    error: str = ""
    message: str = ""
    exception_type: str = ""
    retry_after: str = ""

    @property
    def text(self) -> str:
        return str(without_traceback(self.error or self.message))[:LONGEST_ERROR]

    def diagnosis(self, classifier: Classifier, now: float | None = None) -> Diagnosis | None:
        """What the call met. `now` is when it was made, for a Retry-After that is a date."""
        headers = {"retry-after": self.retry_after} if self.retry_after else None
        classify = functools.partial(classifier.classify, text=self.text, headers=headers, now=now)
        found = classify(failed=self.failed, status=self.status, exception_type=self.exception_type)
        if self.error and self.failed is None and found and found.event is Event.OK:
            return classify()  # a 200 that was cut off
        return found


_WORKED = CallOutcome(failed=False)


class CallBatch(NamedTuple):
    """Some hundreds of a log's calls, field by field. An empty field is one that none has."""

    places: Sequence[int | str]  # a line's number, or words such as "line 1, item 7"
    tools: Sequence[Any]
    starts: Sequence[Any]
    ends: Sequence[Any]
    outcomes: Sequence[CallOutcome | None]
    requests: Sequence[str]
    callers: Sequence[str] = ()  # such as threads, each of which retries only its own calls
    attempts: Sequence[int | None] = ()  # each call's number within its request
    arguments: Sequence[str] = ()
    spans: Sequence[str] = ()
    parents: Sequence[str] = ()
    are_timed: bool = True
    are_of_runs: bool = False  # whether a request is an agent's whole run

    def place(self, index: int) -> str:
        return f"line {place}" if isinstance(place := self.places[index], int) else place


class LoggedRun(NamedTuple):
    """An agent's work on one request."""

    id: str | None
    user_turns: Sequence[str] | None  # None where a trace does not record them
    calls: Sequence[LoggedCall]
    tools: Sequence[ToolSchema] = ()
    family: str | None = None  # shared by the trials of one task
    failure: str | None = None  # what says that it failed
    is_sub_agents: bool = False  # its work is part of one call of its parent's


def plain_text(value: object) -> str:
    """A value as stripped text, blank for None. Letters that look alike are made the same."""
    text = "" if value is None else str(value).strip()
    return text if text.isascii() else encodable(normalize("NFKC", text))


def plain_texts(values: Sequence[Any]) -> list[str]:
    try:
        return list(map(str.strip, values))
    except TypeError:
        return list(map(plain_text, values))


def first_of(record: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    """The field that is there, of several spellings."""
    for name in names:
        if (value := record.get(name)) is not None:
            return value
    return None


def without_traceback(error: Any) -> Any:
    """An error without its traceback, whose source lines, such as `timeout=5`, would mislead."""
    if not isinstance(error, str) or _TRACEBACK not in error:
        return error
    above, _, below = error.partition(_TRACEBACK)
    last = below.rpartition(_TRACEBACK)[2].splitlines()
    return above.strip() or "\n".join(line for line in last if line[:1].strip())
