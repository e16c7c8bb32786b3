"""Finds the tool calls in a model's reply, in the shapes that open models emit. It never raises."""

import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from recov_env._util.literals import as_json, expression_at, value_at

MAX_CALLS = 256  # in one reply; also the most places at which a call is looked for

_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action", "recipient_name")
_ARGUMENT_KEYS = (
    "arguments",
    "parameters",
    "args",
    "params",
    "input",
    "tool_input",
    "action_input",
)
_WRAPPER_KEYS = ("tool_calls", "tool_call", "function_call", "function", "calls", "tool_uses")
_NOT_ARGUMENTS = (*_NAME_KEYS, "id", "type", "index", "thought")

_NAME = r"[\w.-]{1,100}+"
_DSML = "(?:\uff5cDSML\uff5c ?)?"  # DeepSeek's prefix to a tag
_START = re.compile(
    "|".join(
        [
            r"""(?P<object>\{)\s*+["'\w]""",
            rf"<{_DSML}(?:function=|invoke name=)\"?(?P<tagged>{_NAME})\"?>",  # Llama, Qwen-Coder
            rf"<tool_call>\s*+(?P<keyed>{_NAME})\s*+(?=<arg_key>|</tool_call>|\{{)",  # GLM
            rf"\[TOOL_CALLS\]\s*+(?P<mistral>{_NAME})(?:\[ARGS\])?(?=\{{)",
            rf"to=functions\.(?P<harmony>{_NAME})[^{{]{{0,80}}+",
            rf"<\uff5ctool\u2581sep\uff5c>(?P<deepseek>{_NAME})\s*+(?:```\w*+)?",
            rf"<\|tool_call_begin\|>\s*+(?P<kimi>{_NAME})(?::\d++)?\s*+<\|tool_call_arg\w++\|>",
            rf"(?:<\|tool_call>|<start_function_call>)\s*+call:(?P<gemma>{_NAME})(?=\{{)",
            rf"Action:[ \t]*+(?P<react>{_NAME})\s*+Action Input:\s*+(?:```\w*+)?",
            rf"(?<![\w.-])(?P<python>{_NAME})\(",
        ]
    )
)
_OPENING = re.compile(r"\s*+(?=\{)")
_PARAMETER = re.compile(
    rf"\s*+(?:<{_DSML}parameter(?:=| name=)\"?({_NAME})\"?(?: string=\"(true|false)\")?>"
    rf"|<arg_key>({_NAME})</arg_key>\s*+<arg_value>)"
)
_PARAMETER_END = re.compile(rf"</{_DSML}parameter>|</arg_value>|\Z")
_GEMMA_END = re.compile(r"<tool_call\|>|<end_function_call>|\Z")
_GEMMA_QUOTE = re.compile(r'<\|"\|>|<escape>')
_BARE_KEY = re.compile(rf"(?<=[{{,])\s*+({_NAME})(?=:)")
_THINK = re.compile(r"(</?think(?:ing)?>)")


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any] | None  # None if they cannot be read

    def to_json(self) -> str:
        return as_json(self._asdict())


class ParsedReply(NamedTuple):
    calls: list[ToolCall]
    content: str | None  # what to keep in the transcript beside the calls


def read_reply(text: str, tools: Collection[str] = ()) -> ParsedReply:
    """The calls in a reply, and its words. Names in `tools` count bare too, as in `wait()`."""
    text = text.strip()
    if text[:1] in ("{", "[") and (whole := value_at(text, 0)) and whole[1] == len(text):
        calls = list(itertools.islice(_calls_in(whole[0], tools), MAX_CALLS))
        content = whole[0].get("content") if isinstance(whole[0], dict) else None
        if calls:
            return ParsedReply(calls, content if isinstance(content, str) and content else None)
        if isinstance(content, str):
            text = content.strip()
    said, thought = split_thinking(text)
    if said.strip("` \n") in tools:
        return ParsedReply([ToolCall(said.strip("` \n"), {})], text)
    # A call that is only thought of counts if the model never gets to say one.
    return ParsedReply(_scan(said, tools) or _scan(thought, tools)[-1:], text)


def split_thinking(text: str) -> tuple[str, str]:
    """What the model said, and what it thought. Some templates open the thought themselves."""
    pieces = _THINK.split(text)
    tags = pieces[1::2]
    thinking = [bool(tags) and tags[0].startswith("</"), *(tag[1] != "/" for tag in tags)]
    parts = list(zip(pieces[::2], thinking, strict=True))
    said, thought = (
        "".join(part for part, hidden in parts if hidden is side) for side in (False, True)
    )
    return said, thought


def _scan(text: str, tools: Collection[str]) -> list[ToolCall]:
    calls: list[ToolCall] = []
    position = tries = 0
    while tries < MAX_CALLS and (start := _START.search(text, position)):
        position = start.end(start.lastgroup or 0)
        if start["python"] and _bare(start["python"], tools) not in tools:
            continue
        tries += 1
        if start["object"]:
            found = value_at(text, start.start())
        elif start["python"]:
            unreadable = {"name": start["python"], "arguments": 0}, start.end()
            found = expression_at(text, start.start(), start.end() - 1) or unreadable
        else:
            read = _gemma_arguments if start["gemma"] else _arguments_after
            arguments, end = read(text, start.end())
            found = {"name": start[start.lastgroup or 0], "arguments": arguments}, end
        if found:
            calls += itertools.islice(_calls_in(found[0], tools), MAX_CALLS - len(calls))
            position = max(position, found[1])
    return calls


def _arguments_after(text: str, position: int) -> tuple[object, int]:
    """The arguments at `position`, as a JSON object or tagged parameters, and where they end."""
    if opening := _OPENING.match(text, position):
        return value_at(text, opening.end()) or (0, position)
    arguments: dict[str, object] = {}
    while parameter := _PARAMETER.match(text, position):
        end = _PARAMETER_END.search(text, parameter.end())
        assert end is not None
        value = text[parameter.end() : end.start()]
        arguments[parameter[1] or parameter[3]] = _typed(value, is_string=parameter[2])
        position = end.end()
    return arguments, position


def _typed(value: str, is_string: str | None) -> object:
    """A tagged parameter's value. The tag may say that it is exactly this string, or JSON."""
    if is_string == "true":
        return value
    found = value_at(f"[{value}]", 0) if is_string else None
    return found[0][0] if found and len(found[0]) == 1 else value.strip()


def _gemma_arguments(text: str, position: int) -> tuple[object, int]:
    """Reads Gemma's arguments: bare keys, and strings quoted by a token, with no escapes."""
    end = _GEMMA_END.search(text, position)
    assert end is not None
    pieces = _GEMMA_QUOTE.split(text[position : end.start()])
    source = "".join(
        as_json(piece) if place % 2 else _BARE_KEY.sub(r'"\1"', piece)
        for place, piece in enumerate(pieces)
    )
    found = value_at(source, 0)
    return found[0] if found else 0, end.end()


def _calls_in(value: object, tools: Collection[str]) -> Iterator[ToolCall]:
    if isinstance(value, list):
        for item in value:
            yield from _calls_in(item, tools)
    elif isinstance(value, dict):
        wrapped = [value[key] for key in _WRAPPER_KEYS if isinstance(value.get(key), dict | list)]
        names = [value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)]
        if wrapped:
            yield from _calls_in(wrapped[0], tools)
        elif names:
            beside = {key: item for key, item in value.items() if key not in _NOT_ARGUMENTS}
            given = next((value[key] for key in _ARGUMENT_KEYS if key in value), beside)
            yield ToolCall(_bare(names[0], tools), _as_arguments(given))


def _bare(name: str, tools: Collection[str]) -> str:
    return name if name in tools else name.strip().removeprefix("functions.").removesuffix("()")


def _as_arguments(given: object) -> dict[str, Any] | None:
    if isinstance(given, str):
        text = given.strip()
        if text[:1] == '"' and (inner := value_at(f"[{text}]", 0)):  # encoded once more
            return _as_arguments(inner[0][0]) if len(inner[0]) == 1 else None
        found = value_at(text, 0) if text[:1] in ("{", "[") else None
        given = found[0] if found else (text and 0)
    if isinstance(given, list):
        return {str(index): item for index, item in enumerate(given)}
    if given is None or given == "":
        return {}
    return given if isinstance(given, dict) else None
