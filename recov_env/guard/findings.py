"""What a returned value shows: a check's answer, or a write's result that may be an error.

Where the words leave room for doubt, the write stays in doubt.
"""

import dataclasses
import re
from collections.abc import Mapping
from enum import StrEnum, auto

from pydantic import BaseModel

from recov_env.core.calls.arguments import Arguments, fields_of
from recov_env.core.classifier.echoes import Echoes
from recov_env.core.classifier.failures import FailureReader

_NOTHING = re.compile(
    r"[\W_]*(none|null|nil|false|0|nothing|missing|unknown)?[\W_]*$|(no|0) "
    r"|.{0,80}(not[ _]?found|no such|does not exist|doesn't exist)",
    re.IGNORECASE,
)
# Among its first few words, and not denied there, as in "no errors" or "0 failed".
_FAILING = re.compile(
    r"\W*(?:(?!no\b|0\b|without\b)[\w']+[ _-]){0,4}"
    r"(?:errors?|exception|fail(?:ed|ure)|could ?n[o']t|can ?n?[o']t|unable|timed out|timeout"
    r"|went wrong|unavailable|sorry)(?![\w-])",
    re.IGNORECASE,
)
_ERRORS = "error", "err", "error_message", "exception"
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
    is_unclear = is_error or hints_at_failure(answer, arguments) or _is_hollow(answer)
    return Finding.UNCLEAR if is_unclear else Finding.LANDED


def hints_at_failure(result: object, arguments: Arguments) -> bool:
    """Whether a result reads as a failure, in no form that the classifier can be sure of."""
    if isinstance(result, str):
        opening = result[:_LONGEST_MESSAGE]
        return bool(_FAILING.match(opening) and _FAILING.match(Echoes(arguments).removed(opening)))
    if isinstance(result, tuple) and len(result) == 2:  # as in (None, error)
        is_empty = result[0] is None or result[0] is False
        return (is_empty and bool(result[1])) or isinstance(result[1], Exception)
    if isinstance(result, BaseModel) or dataclasses.is_dataclass(type(result)):
        result = fields_of(result)
    if not isinstance(result, Mapping):
        return result is False
    if any(result.get(flag) is False for flag in ("ok", "success")):
        return True
    if any(str(name).lower().endswith("id") and each for name, each in result.items()):
        return False  # a record of something that has failed, which the write did make
    codes = (result.get(name) for name in ("status", "status_code", "statusCode", "code"))
    return (
        any(isinstance(code, int) and 400 <= code < 600 for code in codes)
        or any(isinstance(each := result.get(name), str) and bool(each) for name in _ERRORS)
        or any(hints_at_failure(str(result.get(name, "")), arguments) for name in _WORDS)
    )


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
