"""A request in a form that the strictest servers accept."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Any

from recov_env.envs.chat.transcript import Message

NOTHING = "(nothing)"  # stands for an empty message

_LONGEST_NAME = 64
_VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
# The keywords of JSON Schema that hold schemas: by name, and alone or in a list.
_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_NESTED = {"items", "prefixItems", "additionalProperties", "contains", "not"}
_NESTED |= {"anyOf", "oneOf", "allOf", "if", "then", "else"}


def merged(messages: Iterable[Message]) -> list[Message]:
    """The messages, with a user's joined to a user's or a tool's before it, as servers need."""
    result: list[Message] = []
    for message in messages:
        if result and message["role"] == "user" and result[-1]["role"] in ("user", "tool"):
            result[-1] = result[-1] | {
                "content": f"{result[-1]['content']}\n\n{message['content']}"
            }
        else:
            result.append(message)
    return result


class StrictRequest:
    def __init__(self, messages: Sequence[Message], tools: Sequence[Message] | None) -> None:
        names = [tool["function"]["name"] for tool in tools or ()]
        self._aliases: dict[str, str] = {
            name: name for name in names if _VALID_NAME.fullmatch(name)
        }
        self.tools = [self._tool(tool) for tool in tools] if tools else None
        self.messages = [self._message(message) for message in messages]
        self.true_names = {alias: name for name, alias in self._aliases.items() if alias != name}

    def _alias(self, name: str) -> str:
        if name not in self._aliases:
            alias = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-]|$)", "_", name)
            if len(alias) > _LONGEST_NAME or alias in self._aliases.values():
                digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
                alias = f"{alias[: _LONGEST_NAME - len(digest) - 1]}_{digest}"
            self._aliases[name] = alias
        return self._aliases[name]

    def _tool(self, tool: Message) -> Message:
        function = tool["function"].copy()
        if (alias := self._alias(name := function["name"])) != name:
            described = f"{function.get('description', '')} (Also called {name}.)"
            function |= {"name": alias, "description": described.lstrip()}
        schema = function["parameters"] = _with_items(function.get("parameters") or {})
        schema.setdefault("type", "object")
        schema.setdefault("properties", {})
        return tool | {"function": function}

    def _message(self, message: Message) -> Message:
        if "tool_calls" in message:
            return message | {"tool_calls": [self._call(call) for call in message["tool_calls"]]}
        return message if message["content"].strip() else message | {"content": NOTHING}

    def _call(self, call: Message) -> Message:
        function = call["function"]
        return call | {"function": function | {"name": self._alias(function["name"])}}


def _with_items(schema: Any) -> Any:
    """A copy, in which every array says what it holds."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    result = schema | {key: _with_items(schema[key]) for key in _NESTED & schema.keys()}
    for key in _NAMED & schema.keys():
        if isinstance(schema[key], dict):
            result[key] = {name: _with_items(each) for name, each in schema[key].items()}
    types = schema.get("type")
    if "array" in (types if isinstance(types, list) else [types]):
        result.setdefault("items", {})
    return result
