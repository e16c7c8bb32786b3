"""Users' own rules, for errors that the built-in cues miss or misread."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self
from unicodedata import normalize

from pydantic import AfterValidator, StrictBool, StrictInt, model_validator

from recov_env._util.errors import brief, unknown
from recov_env._util.files import read_document
from recov_env._util.schema import Name, Schema
from recov_env.core.fault_kinds import EVENT_NAMES, FAULT_TABLE, Event
from recov_env.core.noise import Seconds

RulesArgument = Sequence[Mapping[str, Any]] | str | os.PathLike[str] | None

_KINDS = {EVENT_NAMES[event]: event for event in (*FAULT_TABLE, Event.OK)} | {"not_a_fault": None}


def _known_kind(kind: str) -> str:
    if kind not in _KINDS:
        raise ValueError(unknown("kind", kind, _KINDS))
    return kind


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"{brief(pattern)} is not a regular expression: {error}") from None
    return pattern


class ErrorRule(Schema):
    """An error that meets all the conditions that are given is of this `kind`."""

    status: StrictInt | Name | None = None
    exception: Name | None = None  # the name of its class, or of a base
    text: Name | None = None  # found anywhere, in either case
    pattern: Annotated[Name, AfterValidator(_compiles)] | None = None  # the same, as a regex

    kind: Annotated[str, AfterValidator(_known_kind)]
    retry_after: Seconds | None = None  # where the error tells none
    may_have_landed: StrictBool | None = None

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if self.status is None and not (self.exception or self.text or self.pattern):
            raise ValueError("needs a status, an exception, a text or a pattern to match")
        return self

    @property
    def event(self) -> Event | None:
        return _KINDS[self.kind]

    def matches(self, status: str, classes: Collection[str], text: str) -> bool:
        return (
            (self.status is None or _has_word(status, str(self.status)))
            and (self.exception is None or self.exception.rpartition(".")[2] in classes)
            and (self.text is None or _folded(self.text) in _folded(text))
            and (self.pattern is None or re.search(self.pattern, text, re.IGNORECASE) is not None)
        )


def _folded(text: str) -> str:
    return normalize("NFKC", text).casefold()


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"(?<!\w)(?<!\d\.){re.escape(word)}(?!\w)", text, re.IGNORECASE) is not None


def load_rules(rules: RulesArgument) -> tuple[ErrorRule, ...]:
    if rules is None:
        return ()
    where, listed = "rules", rules
    if isinstance(rules, str | os.PathLike):
        where, listed = str(rules), read_document(Path(rules))
    if not isinstance(listed, list | tuple):
        raise ValueError(f"{where} must be a list of rules, not {brief(listed)}")
    return tuple(ErrorRule.parse(rule, f"{where}, rule {n}") for n, rule in enumerate(listed, 1))
