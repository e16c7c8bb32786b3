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
_ESCAPE = re.compile(rb"\\(?:u[0-9a-f]{4}|x[0-9a-f]{2}|[nrt])|%[0-9a-f]{2}|&#?\w{2,6};")
_SPACED = bytes(byte if bytes([byte]).isalnum() else ord(" ") for byte in range(256))
_COULD_TELL = re.compile(rb"(?=.*[a-z]).{4,}|[45]\d\d")  # alone, as a cue or as a status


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
        found = list(re.finditer(rb"\S+", _spaced(text)))
        words = [each[0] for each in found]
        pairs, echoed_pairs, echoed_words = set(itertools.pairwise(words)), set(), set()
        for given in self._words:
            echoed_pairs |= pairs.intersection(itertools.pairwise(given))
            if len(given) == 1 and _COULD_TELL.fullmatch(given[0]):
                echoed_words.add(given[0])
        echoed = {place for place, word in enumerate(words) if word in echoed_words}
        for place, pair in enumerate(itertools.pairwise(words)):
            if pair in echoed_pairs:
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
    def _words(self) -> list[list[bytes]]:
        return [_spaced(string).split() for string in self._strings]


def _spaced(text: str) -> bytes:
    """A text's ASCII letters and digits in lower case and in place, with spaces for the rest."""
    plain = text.encode("ascii", "replace").lower()
    return _ESCAPE.sub(lambda escape: b" " * len(escape[0]), plain).translate(_SPACED)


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
