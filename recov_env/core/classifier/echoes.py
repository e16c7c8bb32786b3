"""Taking out of an error's text what only repeats the call's arguments.

"No such file: rate_limit.py" is no rate limit. A server may quote an argument in part, in another
case or with escapes, so echoes are found word by word.
"""

import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from email.message import Message

from pydantic import BaseModel

from recov_env.core.classifier.cues import MOST_READ

_GAP = (
    "\N{HORIZONTAL ELLIPSIS}" * 2
)  # in an echo's place, so that its neighbours make no new phrase
_MOST_VALUES = 100_000
# Escapes part words, as the characters that they stand for do.
_WORD = re.compile(
    r"\\+(?:u[0-9a-f]{4}|x[0-9a-f]{2}|[nrt])|%[0-9a-f]{2}|&#?\w{2,6};|([a-z0-9]+)",
    re.IGNORECASE | re.ASCII,
)
_COULD_TELL = re.compile(r"(?=.*[a-z]).{4,}|[45]\d\d")  # alone, as a cue or as a status


class Echoes:
    """The words in a call's arguments, by which their echoes are known."""

    def __init__(self, arguments: object) -> None:
        self._arguments = arguments

    def removed(self, text: str) -> str:
        """The text without any whole argument, and without any two words in a row from one."""
        if not text:
            return text
        if len(text) > 2 * MOST_READ:
            text = f"{text[:MOST_READ]}\n{text[-MOST_READ:]}"
        found = [each for each in _WORD.finditer(text) if each[1]]
        words = [each[1].lower() for each in found]
        echoed = {place for place, word in enumerate(words) if (word,) in self._phrases}
        for place, pair in enumerate(itertools.pairwise(words)):
            if pair in self._phrases:
                echoed |= {place, place + 1}
        for place in sorted(echoed, reverse=True):
            text = text[: found[place].start()] + _GAP + text[found[place].end() :]
        for string in self._strings:  # a user's rule may be in any script
            if len(string) > 1 and not string.isascii():
                text = text.replace(string, _GAP)
        return text

    @functools.cached_property
    def _strings(self) -> list[str]:
        return list(_strings(self._arguments))

    @functools.cached_property
    def _phrases(self) -> set[tuple[str, ...]]:
        phrases: set[tuple[str, ...]] = set()
        for string in self._strings:
            words = list(filter(None, _WORD.findall(string.lower())))
            phrases.update(itertools.pairwise(words))
            if len(words) == 1 and _COULD_TELL.fullmatch(words[0]):
                phrases.add((words[0],))
        return phrases


def _strings(arguments: object) -> Iterator[str]:
    values, seen = [arguments], set()
    for value in itertools.islice(values, _MOST_VALUES):  # it grows as it is read
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, str):
            yield value
        elif isinstance(value, bytes | bytearray):
            yield value[:MOST_READ].decode(errors="replace")
        elif isinstance(value, int | float):
            if 400 <= value < 600:
                yield str(int(value))
        elif isinstance(value, Mapping):
            # A key of one word is a field's name, such as "token", and errors need those.
            values += [key for key in value if isinstance(key, str) and " " in key]
            values += value.values()
        elif isinstance(value, list | tuple | set | frozenset):
            values += value
        elif isinstance(value, os.PathLike):
            values.append(os.fspath(value))
        elif isinstance(value, BaseModel):
            values += vars(value).values()
        elif dataclasses.is_dataclass(value):
            values += [getattr(value, each.name, None) for each in dataclasses.fields(value)]
        elif isinstance(value, Message):
            values += [*value.values(), value.get_payload()]
