"""What a user declares of a server's tools, beyond their annotations."""

import functools
import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, JsonValue, StrictBool, field_validator, model_validator

from recov_env._util.schema import Name, Schema
from recov_env.core.classifier.results import reports_failure
from recov_env.core.incidents.costs import HELPER_ROLES, ToolEffect
from recov_env.core.tools.tool import Function, Tool
from recov_env.integrations.mcp.proxy.messages import Json, RpcMessage

VERSION = 1

_AS_IN_TOOL = "key", "same", "settles_within", "atomic", "required"
_PLACEHOLDER = re.compile(r"\{([\w-]+)\}")
# As JSON writes them, and as Python's repr does.
_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt']""")
_MOST_ESCAPINGS = 3  # as for JSON in a string of JSON, in a reply


@functools.cache
def _stand_in(name: str) -> Function:
    """Carries a name into a `Tool`. It is the server that runs the tool."""

    def function(**arguments: Any) -> None: ...

    function.__name__ = name
    return function


class Declaration(Schema):
    """The fields of `live.Tool` with names for functions, and how to read the check's reply."""

    effect: ToolEffect | None = None
    fallback: Name | None = None
    check: Name | None = None
    found: Name | None = None  # text in the check's reply if, and only if, the write landed
    not_found: Name | None = None  # the same, if it did not
    check_arguments: dict[Name, JsonValue] = {}  # noqa: RUF012
    reauth: Name | None = None
    inspect: Name | None = None
    key: Name | None = None
    same: tuple[Name, ...] | None = None
    settles_within: Annotated[float, Field(strict=True)] | None = None
    atomic: StrictBool = False
    precheck: StrictBool = True  # False if the check can find no other write than the call's own
    required: StrictBool = True

    @field_validator("same", mode="before")
    @classmethod
    def _one_or_many(cls, same: object) -> object:
        return [same] if isinstance(same, str) else same

    @model_validator(mode="after")
    def _has_one_way_to_read_the_check(self) -> Self:
        if self.found and self.not_found:
            raise ValueError("give found or not_found, and not both")
        if (self.found or self.not_found) and not self.check:
            raise ValueError("found and not_found are about a check's reply, so give a check")
        if self.check_arguments and not self.check:
            raise ValueError("check_arguments are for a check, so give one")
        if not (self.precheck or self.check):
            raise ValueError("precheck is about a check, so give one")
        return self

    @property
    def stated_effect(self) -> ToolEffect | None:
        return self.effect or ("keyed" if self.key else None)

    @property
    def helpers(self) -> dict[str, str]:
        return {role: name for role in HELPER_ROLES if (name := getattr(self, role))}

    @property
    def placeholders(self) -> list[str]:
        return _placeholders(self.found, self.not_found, *self.check_arguments.values())

    @property
    def finds_by_arguments(self) -> bool:
        """Whether a check's reply tells which write it shows, whatever the check was asked."""
        return bool(_placeholders(self.found))

    def placeholders_in(self, check_argument: str) -> list[str]:
        return _placeholders(self.check_arguments[check_argument])

    def for_check(self, write: Json) -> Json:
        return {name: _filled_value(each, write) for name, each in self.check_arguments.items()}

    def without_helpers(self) -> Self:
        kept = {name: getattr(self, name) for name in ("effect", *_AS_IN_TOOL)}
        return type(self)(**kept)

    def tool(self, name: str, effect: ToolEffect) -> Tool:
        helpers: dict[str, Any] = {role: _stand_in(each) for role, each in self.helpers.items()}
        stated = {each: getattr(self, each) for each in _AS_IN_TOOL}
        return Tool(_stand_in(name), effect, **stated, **helpers)

    def shows_landed(self, reply: RpcMessage, write: Json) -> bool | None:
        """What the check's reply says of the write with these arguments. None for a real error."""
        if self.not_found and _mentions(reply, self.not_found, write):
            return False
        if reply.is_error or reports_failure(reply.value):
            return None
        if self.found:
            return _mentions(reply, self.found, write)
        return bool(self.not_found or reply.value)


class ToolFile(Schema):
    tools: dict[Name, Declaration] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _can_be_tools(self) -> Self:
        for name, declaration in self.tools.items():
            declaration.tool(name, declaration.stated_effect or "write")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.read_file(path, VERSION)


def _placeholders(*values: object) -> list[str]:
    return _PLACEHOLDER.findall(" ".join(each for each in values if isinstance(each, str)))


def _filled(text: str, arguments: Json) -> str:
    return _PLACEHOLDER.sub(lambda match: str(arguments.get(match[1])), text)


def _filled_value(value: object, arguments: Json) -> object:
    """A value with its placeholders filled. One that stands alone keeps its argument's type."""
    if not isinstance(value, str):
        return value
    alone = _PLACEHOLDER.fullmatch(value)
    return arguments.get(alone[1]) if alone else _filled(value, arguments)


def _mentions(reply: RpcMessage, text: str, write: Json) -> bool:
    """Whether a reply has the text, filled in for this write, whatever its spacing or escapes."""
    as_json = {
        name: each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)
        for name, each in write.items()
    }
    wanted = {_squeezed(_filled(text, arguments)) for arguments in (write, as_json)}
    links = [each for each in reply.blocks if each.get("type") == "resource_link"]
    data = reply.result.get("structuredContent"), links, *map(reply.error.get, ("message", "data"))
    texts = [*reply.texts, *(json.dumps(each, ensure_ascii=False) for each in data if each)]
    patterns = list(map(_pattern, wanted))
    readings = (reading for each in texts for reading in _unescaped(each))
    return any(
        each.search(unicodedata.normalize("NFC", reading))
        for reading in readings
        for each in patterns
    )


def _pattern(squeezed: str) -> re.Pattern[str]:
    """The text with any spacing, but not within a longer number: "paid 7" is not in "paid 77"."""
    before = r"(?<!\d)" if squeezed[:1].isdigit() else ""
    after = r"(?!\d)" if squeezed[-1:].isdigit() else ""
    return re.compile(before + r"\s*".join(map(re.escape, squeezed)) + after)


def _unescaped(text: str) -> Iterator[str]:
    """The text, and then the same with one level of escapes undone at a time."""
    yield text
    for _ in range(_MOST_ESCAPINGS):
        text, count = _ESCAPE.subn(
            lambda m: "'" if m[0] == "\\'" else json.loads(f'"{m[0]}"'), text
        )
        if count:
            yield text


def _squeezed(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).split())
