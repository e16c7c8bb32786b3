"""What a message may hold."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class UserTurn(NamedTuple):
    text: str


class Asked(NamedTuple):
    id: object
    tool: str
    arguments: Any


class Reply(NamedTuple):
    """A model's whole message, as against calls that come one to an item."""

    calls: Sequence[Asked]


class Answered(NamedTuple):
    id: object
    content: Any
    failed: bool = False
    is_sure: bool = False  # whether that flag overrules the content's words


class At(NamedTuple):
    """The time of the parts that follow."""

    moment: Any


Part = At | UserTurn | Asked | Reply | Answered
