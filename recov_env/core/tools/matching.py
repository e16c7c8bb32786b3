"""Which call is which: the one rule that tells a retry, or a duplicate, from another call.

Calls are compared by value. Case, the order of lists, and arguments that only one call gives are
ignored. Prose, uuids and timestamps are *loose*, since a caller makes them anew for a retry. Every
other argument but the idempotency key *identifies* the call.
"""

import dataclasses
import datetime
import enum
import re
import time
import unicodedata
import uuid
from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from recov_env.core.tools.arguments import Arguments, Parameters, Positional, fields_of, is_record
from recov_env.core.tools.tool import Tool

_Item = TypeVar("_Item")

_DEEPEST = 8  # below this, values count by identity, which also ends a cycle
_DEEPEST_IN_OBJECT = 3  # an object may be a client, with the whole program behind it
_DEEPEST_PATH = 3  # of records within records, below which one is compared whole
_MOST_WORDS = 3  # in a name
_WORDS_READ = 12
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_MOST_UNSPACED = 10  # letters of Thai, Lao, Burmese, Khmer, Japanese or Chinese in a name
_UUID = re.compile(r"(?<![0-9a-f])[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}(?![0-9a-f])")
_OF_THE_REQUEST = re.compile("req|trace|correlation|nonce|idempoten|attempt|call|span", re.I)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d")
_PADDED_NUMBER = re.compile(r"-?\d{1,18}\.\d{0,8}0")
_SECRETS = Secret, SecretStr, SecretBytes
_DAY = 86_400  # seconds


class Likeness(enum.IntEnum):
    DIFFERENT = 0
    NEAR = 1  # they agree in all that identifies them
    SAME = 2


class Fingerprint(NamedTuple):
    """A call's arguments by value, as they were. A record's fields have names like "order.id"."""

    values: Mapping[str, Hashable]
    identifying: Mapping[str, Hashable]  # those that are not wholly loose, less their loose parts
    key: str | None = None

    def likeness(self, other: "Fingerprint") -> Likeness:
        anchors = self.identifying.keys() & other.identifying.keys()
        if any(self.identifying[name] != other.identifying[name] for name in anchors):
            return Likeness.DIFFERENT
        shared = self.values.keys() & other.values.keys()
        agree = all(self.values[name] == other.values[name] for name in shared)
        # If each gives what the other does not, they may be two changes to one record.
        is_within = len(shared) == min(len(self.values), len(other.values))
        own, others = self._reshaped(other), other._reshaped(self)
        if own & others:  # such as two baskets, each with an item that the other lacks
            return Likeness.DIFFERENT
        if agree and is_within and not (own or others):
            return Likeness.SAME
        return Likeness.NEAR if anchors or (agree and shared) else Likeness.DIFFERENT

    def _reshaped(self, other: "Fingerprint") -> set[str]:
        """The arguments that both calls give, and in which this one has a field of its own."""
        extra = {name.partition(".")[0] for name in self.identifying if name not in other.values}
        return extra and extra & {name.partition(".")[0] for name in other.values}

    def only(self, names: Collection[str]) -> "Fingerprint":
        """The fingerprint as a helper that takes only these arguments would see the call."""
        taken = {name.partition(".")[0] for name in names}
        values, identifying = (
            {name: value for name, value in each.items() if name.partition(".")[0] in taken}
            for each in self[:2]
        )
        return Fingerprint(values, identifying, self.key)

    def differences(self, other: "Fingerprint") -> list[str]:
        names = {**self.values, **other.values}
        return [name for name in names if self.values.get(name) != other.values.get(name)]


class Identity(NamedTuple):
    """Which call of one tool's a call is."""

    fingerprint: Fingerprint
    stated: Sequence[int] = ()  # the places of the stated calls that it matches best
    arguments: Arguments = MappingProxyType({})  # under the tool's own names
    is_stated_twice: bool = False

    def likeness(self, first: "Identity") -> Likeness:
        """How alike two calls are. Stated calls tell look-alikes apart, and join rewordings."""
        likeness = self.fingerprint.likeness(first.fingerprint)
        if not (self.stated and first.stated):
            return likeness
        is_shared = set(self.stated) & set(first.stated)
        return max(likeness, Likeness.NEAR) if is_shared else Likeness.DIFFERENT


def fingerprint(tool: Tool, parameters: Parameters, arguments: Arguments) -> Fingerprint:
    """The fingerprint of a call to the tool, or to a helper with these parameters."""
    key = key_of(tool, parameters, arguments)
    if tool.same is not None:
        every = {**parameters.defaults, **arguments}
        paths = (path for path in tool.same if path in every or path.partition(".")[0] in every)
        values = {path: _form(_at(every, path), _DEEPEST).exact for path in paths}
        is_misspelt = any("." in path for path in values) and set(values.values()) == {None}
        if not is_misspelt:  # or every call would be the same as every other
            return Fingerprint(values, values, key)
    values, identifying = {}, {}
    for name, value in arguments.items():
        if name != tool.key and not parameters.is_incidental(name, value):
            is_plain = type(value) in (int, str)
            for path, part in (
                [(name, value)] if is_plain else _by_field(name, value, _DEEPEST_PATH)
            ):
                values[path], rough = _form(part, _DEEPEST)
                if rough is not _LOOSE:
                    identifying[path] = rough
    if identifying == values:  # as is usual, and a ledger keeps many
        return Fingerprint(values, values, key)
    return Fingerprint(values, identifying or _last_resort(values), key)


def key_of(tool: Tool, parameters: Parameters, arguments: Arguments) -> str | None:
    given = arguments.get(tool.key, parameters.defaults.get(tool.key)) if tool.key else None
    return None if given in (None, "") else str(given)


def _by_field(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """A record as its fields, so that one more optional field is like one more argument."""
    if depth and isinstance(value, Mapping | BaseModel):
        fields = dict(value)
    else:
        fields = fields_of(value) if depth and dataclasses.is_dataclass(type(value)) else {}
    if not fields:
        yield name, value
    for field, part in fields.items():
        if part is not None:
            yield from _by_field(f"{name}.{field}", part, depth - 1)


def _last_resort(values: Mapping[str, Hashable]) -> Mapping[str, Hashable]:
    """What to know a call by if all of it is loose: its records' uuids, or else its prose."""
    texts = {name: each for name, each in values.items() if isinstance(each, str)}
    prose = {name: each for name, each in texts.items() if is_prose(each)}
    ids = {
        name: each
        for name, each in texts.items()
        if name not in prose and _UUID.search(each) and not _OF_THE_REQUEST.search(name)
    }
    return ids or (prose if len(prose) < len(values) else {})


def _at(arguments: Arguments, path: str) -> Any:
    """An argument, or with dots a field of one."""
    value: Any = arguments
    for name in [path] if path in arguments else path.split("."):
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def literal(value: Any, depth: int = _DEEPEST) -> str:
    """A value just as it is written, with its case and its order. The same in every process."""
    if isinstance(value := _revealed(value), str | bytes | float) or not depth:
        return repr(value) if depth else ""
    if isinstance(value, list | tuple | deque):
        return f"[{','.join(literal(item, depth - 1) for item in value)}]"
    if dataclasses.is_dataclass(type(value)):
        value = fields_of(value)
    if isinstance(value, Mapping | BaseModel):
        entries = (f"{name}:{literal(each, depth - 1)}" for name, each in dict(value).items())
        return f"{{{','.join(sorted(entries))}}}"
    return f"<{as_text(_form(value, depth).exact)}>"


def literals(parameters: Parameters, arguments: Arguments) -> dict[str, str]:
    """A call's own arguments, without those that only repeat their defaults."""
    defaults, own = parameters.defaults, arguments.items()
    found = {name: literal(each) for name, each in own if not parameters.is_incidental(name, each)}
    return {
        n: each for n, each in found.items() if n not in defaults or each != literal(defaults[n])
    }


def literal_call(parameters: Parameters, arguments: Arguments) -> str:
    return repr(sorted(literals(parameters, arguments).items()))


def as_text(form: Hashable) -> str:
    """A value of a fingerprint, as text that is the same in every process where it can be."""
    if isinstance(form, str):
        return repr(form)
    if isinstance(form, tuple | frozenset):
        parts = list(map(as_text, form))
        return f"({','.join(parts if isinstance(form, tuple) else sorted(parts))})"
    if isinstance(form, _Itself):
        return f"{type(form.value).__name__} {id(form.value)}"
    return "*" if form is _LOOSE else repr(form)


def is_prose(value: object) -> bool:
    if not isinstance(value, str):
        return False
    words = value.split(maxsplit=_WORDS_READ)[:_WORDS_READ]
    # An account or a telephone number is written in groups too.
    has_words = len(words) > _MOST_WORDS and 2 * sum(w[-1].isdigit() for w in words) <= len(words)
    return has_words or (not value.isascii() and len(_UNSPACED.findall(value)) > _MOST_UNSPACED)


class CallIndex(Generic[_Item]):
    """Items by their calls' fingerprints, so that a lookup does not slow as they grow."""

    def __init__(self) -> None:
        # For each set of names, and of identifying names: the entries with a name and a value.
        self._shapes: dict[Any, dict[Hashable, list[tuple[Fingerprint, _Item]]]] = {}

    def add(self, call: Fingerprint, item: _Item) -> None:
        lists = self._shapes.setdefault((frozenset(call.values), frozenset(call.identifying)), {})
        entry = call, item
        for pair in {None, *call.values.items(), *call.identifying.items()}:
            lists.setdefault(pair, []).append(entry)

    def find(self, call: Fingerprint, likeness: Likeness) -> Iterator[_Item]:
        """The items whose calls are at least this much like `call`."""
        for (names, identifying), lists in self._shapes.items():
            anchors = [pair for pair in call.identifying.items() if pair[0] in identifying]
            if likeness is Likeness.SAME or not anchors:
                anchors = [pair for pair in call.values.items() if pair[0] in names]
            fewest = min([lists[None], *[lists.get(pair, []) for pair in anchors]], key=len)
            for each, item in reversed(fewest):
                if each.likeness(call) >= likeness:
                    yield item


class _Form(NamedTuple):
    exact: Hashable
    rough: Hashable  # with _LOOSE for each loose part


_LOOSE = object()


class _Itself:
    """An object that has no value to read. It is kept, so that no other gets its id."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


def _form(value: Any, depth: int) -> _Form:
    if type(value) is int:
        return _number_form(value)
    value = _revealed(value.value if isinstance(value, enum.Enum) else value)
    if isinstance(value, str):
        return _text_form(value)
    if isinstance(value, int | float | Decimal):
        return _number_form(value)
    if isinstance(value, uuid.UUID | datetime.date):
        return _text_form(value.isoformat() if isinstance(value, datetime.date) else str(value))
    if not depth:
        return _Form(_Itself(value), _LOOSE)
    if isinstance(value, list | tuple | set | frozenset | deque):
        items = [_form(item, depth - 1) for item in value]
        return _joined(items, tuple if isinstance(value, Positional) else _unordered)
    if isinstance(value, Mapping | BaseModel):
        return _fields_form(dict(value), depth)
    if dataclasses.is_dataclass(type(value)):
        return _fields_form(fields_of(value), depth)
    if hasattr(type(value), "tolist"):
        return _form(value.tolist(), depth - 1)
    return _object_form(value, depth)


def _revealed(value: Any) -> Any:
    """The value inside one of pydantic's secrets, which all look alike. Any other is unchanged."""
    return value.get_secret_value() if isinstance(value, _SECRETS) else value


def _text_form(text: str) -> _Form:
    words = unicodedata.normalize("NFC", text).casefold().split()
    plain = " ".join(words).rstrip(".!") if len(words) > 1 else "".join(words)
    if _UUID.fullmatch(plain):
        return _Form(plain.replace("-", ""), _LOOSE)
    if _TIMESTAMP.match(plain):
        return _time_form(plain)
    if _PADDED_NUMBER.fullmatch(plain):  # 12.50 is the amount 12.5, but version 1.10 is not 1.1
        return _Form(plain, plain.rstrip("0").rstrip("."))
    return _Form(plain, _LOOSE if is_prose(plain) or _UUID.search(plain) else plain)


def _time_form(text: str) -> _Form:
    """A timestamp's form. It is loose unless on the quarter hour, as a chosen time would be."""
    try:
        moment = datetime.datetime.fromisoformat(text.upper())
        moment = moment.astimezone(datetime.UTC) if moment.tzinfo else moment
    except (OverflowError, ValueError):
        return _Form(text, _LOOSE)
    is_chosen = not (moment.minute % 15 or moment.second or moment.microsecond)
    return _Form(moment.isoformat(), moment.isoformat() if is_chosen else _LOOSE)


def _number_form(number: float | Decimal) -> _Form:
    """A number's form, which is text, since a model writes 7 now, and "7" or 7.0 later."""
    if isinstance(number, int):
        text = str(number).lower() if number.bit_length() < 4096 else hex(number)
    else:
        text = format(Decimal(str(number)).normalize(), "f")
    return _Form(text, _LOOSE if len(text) > 9 and _is_about_now(number) else text)


def _is_about_now(number: float | Decimal) -> bool:
    """Whether it reads as the present, in seconds since 1970, or in ms, µs or ns."""
    now = time.time()
    return any((now - _DAY) * unit < number < (now + _DAY) * unit for unit in (1, 1e3, 1e6, 1e9))


def _fields_form(fields: Mapping[Any, Any], depth: int) -> _Form:
    """A record's form. A loose field may also be left out, or left empty."""
    forms = {str(name): _form(each, depth - 1) for name, each in fields.items() if each is not None}
    exact = frozenset((name, form.exact) for name, form in forms.items())
    rough = frozenset(
        (n, form.rough) for n, form in forms.items() if form.rough not in (_LOOSE, "")
    )
    return _Form(exact, rough or (_LOOSE if forms else exact))


def _object_form(value: Any, depth: int) -> _Form:
    compares_by_value = any("__eq__" in vars(each) for each in type(value).__mro__[:-1])
    if value is None or (compares_by_value and isinstance(value, Hashable)):
        return _Form(value, value)
    if isinstance(value, bytearray):
        return _form(bytes(value), depth)
    if hasattr(value, "read") and isinstance(name := getattr(value, "name", None), str):
        return _Form(name, name)  # a file, which a retry opens anew
    if not (public := fields_of(value)):
        return _Form(_Itself(value), _LOOSE)
    form = _fields_form(public, min(depth, _DEEPEST_IN_OBJECT))
    return form if is_record(value) else form._replace(rough=_LOOSE)  # its state moves on by itself


def _joined(parts: list[_Form], join: Any) -> _Form:
    exact = join([part.exact for part in parts])
    is_loose = parts and all(part.rough is _LOOSE for part in parts)
    return _Form(exact, _LOOSE if is_loose else join([part.rough for part in parts]))


def _unordered(items: Iterable[Hashable]) -> Hashable:
    counts: dict[Hashable, int] = {}
    for item in items:
        counts[item] = counts.get(item, 0) + 1
    return frozenset(counts.items())
