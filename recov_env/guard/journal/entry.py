"""A record of the journal, and the digests that stand in it for a call's arguments."""

import functools
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple, Self

from recov_env.core.calls.matching import Fingerprint, as_text

VERSION = 1  # of a record. It covers how `Digests` are made, too.


def digest(salt: bytes, text: str) -> str:
    data = text.encode(errors="surrogatepass")
    return hashlib.blake2b(data, key=salt, digest_size=12).hexdigest()


_shape = functools.lru_cache(maxsize=1024)(lambda *parts: json.dumps(parts))
_parsed = functools.lru_cache(maxsize=1024)(json.loads)


class Digests(NamedTuple):
    """A call, with a salted digest in the place of each value."""

    values: Mapping[str, str]
    identifying: Mapping[str, str]
    key: str | None
    literal: str  # of all its arguments, just as they were written
    check: str | None  # the same, of those that its check is given

    @classmethod
    def of(cls, salt: bytes, call: Fingerprint, literal: str, check: str | None) -> Self:
        values = {name: digest(salt, name + as_text(each)) for name, each in call.values.items()}
        identifying = {
            name: values[name] if each == call.values[name] else digest(salt, name + as_text(each))
            for name, each in call.identifying.items()
        }
        key, check = (None if each is None else digest(salt, each) for each in (call.key, check))
        return cls(values, identifying, key, digest(salt, literal), check)

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.values, self.identifying, self.key)

    @property
    def shape(self) -> str:
        """The arguments by which the call is indexed: those that identify it, or else all."""
        return _shape(bool(self.identifying), *sorted(self.identifying or self.values))

    def anchor(self, shape: str) -> str | None:
        """What a matching call of that shape is indexed by. None if this one lacks an argument."""
        is_identifying, *names = _parsed(shape)
        own = self.identifying if is_identifying else self.values
        return "".join(own[name] for name in names)[:240] if own.keys() >= set(names) else None

    def shared_with(self, shape: str) -> list[str]:
        """Digests that a matching call of that shape must have."""
        is_identifying, *names = _parsed(shape)
        anchors = [self.identifying[n] for n in names if is_identifying and n in self.identifying]
        return anchors or [self.values[name] for name in names if name in self.values]


class State(StrEnum):
    UNSENT = auto()  # nothing of it can have landed
    IN_DOUBT = auto()  # as it is from just before it is sent
    LANDED = auto()  # it was left in doubt, and found later
    DELIVERED = auto()  # it went through after a fault, while another such call was waiting


@dataclass
class Entry:
    """One write. Times are seconds since 1970."""

    id: str
    scope: str
    call: Digests
    state: State
    began_at: float
    owner: str | None  # the call that is working on it. None once it is left behind.
    ended_at: float | None = None  # of the last send that may have landed. None during a send.
    keyed_at: float | None = None  # of the first such send, if all were under its key
    expires_at: float | None = None
    probe: str | None = None  # its check's arguments by value, to notice others that share them
    was_absent: bool | None = None  # whether its check found nothing beforehand, if it was asked
    has_met_fault: bool = False  # so a matching call is likely to be its resend
    is_contested: bool = False  # its check may find another write
    is_awaited: bool = False  # a matching call has waited for it
