"""What a check's answer shows. Only a false one means "nothing", and only a record means more."""

import re
from collections.abc import Mapping
from enum import StrEnum, auto

from recov_env.core.calls.arguments import Arguments
from recov_env.core.classifier.failures import FailureReader

_NOTHING = re.compile(
    r"[\W_]*(none|null|nil|false|0|nothing|missing|unknown)?[\W_]*$|(no|0) "
    r"|.{0,80}(not[ _]?found|no such|does not exist|doesn't exist)",
    re.IGNORECASE,
)
_CONTENTS = {"data", "result", "results", "found", "exists", "count", "total", "status"}
_WORDS = {"message", "detail", "msg", "status", "code", "title"}  # the entries of an error's body
_LONGEST_MESSAGE = 200  # characters


class Finding(StrEnum):
    LANDED = auto()  # or at least there is something, whoever's write that is
    NOT_SEEN = auto()
    UNCLEAR = auto()


def finding_of(answer: object, reader: FailureReader, arguments: Arguments) -> Finding:
    try:
        if not answer:
            return Finding.NOT_SEEN
    except (TypeError, ValueError):  # a table of data has no truth value
        return Finding.UNCLEAR
    is_error = reader.of_result(answer, arguments) or _names_a_fault(answer, reader, arguments)
    return Finding.UNCLEAR if is_error or _is_hollow(answer) else Finding.LANDED


def _names_a_fault(answer: object, reader: FailureReader, arguments: Arguments) -> bool:
    """As "503 Service Unavailable" does, with nothing to mark it as an error."""
    if isinstance(answer, Mapping) and answer.keys() <= _WORDS:
        answer = " ".join(map(str, answer.values()))
    if not isinstance(answer, str) or len(answer) > _LONGEST_MESSAGE:
        return False
    return reader.of_error(Exception(answer), arguments).fault is not None


def _is_hollow(answer: object) -> bool:
    """Whether an answer that is not false still says "nothing", as `{"data": []}` does."""
    if isinstance(answer, str):
        return _NOTHING.match(answer) is not None
    if not isinstance(answer, Mapping):
        return answer is None or (isinstance(answer, int | list | tuple) and not answer)
    if any(str(name).lower().endswith("id") and each for name, each in answer.items()):
        return False
    contents = [
        each for name, each in answer.items() if name in _CONTENTS or isinstance(each, list | dict)
    ]
    return any(map(_is_hollow, contents)) if contents else all(map(_is_hollow, answer.values()))
