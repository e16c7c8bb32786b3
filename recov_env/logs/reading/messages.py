"""Messages in each vendor's format. A reader turns one into parts, or gives None for another's."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from recov_env.logs.reading.calls import first_of
from recov_env.logs.reading.values import decoded, is_blocks, parsed, text_of

ROLES = ("system", "developer", "user", "assistant", "tool", "function")

_CALL_BLOCKS, _RESULT_BLOCKS = ("tool_use", "mcp_tool_use"), ("tool_result", "mcp_tool_result")

_CALL_TAGS = re.compile(
    r"<(?:tool_call|functioncall)>(.*?)(?:</tool_call>|<\|endoftext\|>|$)", re.S
)
_RESULT_TAGS = re.compile(r"<tool_response>(.*?)(?:</tool_response>|$)", re.S)


class UserTurn(NamedTuple):
    text: str


class CallPart(NamedTuple):
    id: object
    tool: str
    arguments: Any


class ReplyPart(NamedTuple):
    """A model's whole message, as against calls that come one to an item."""

    calls: Sequence[CallPart]


class ResultPart(NamedTuple):
    id: object
    content: Any
    failed: bool = False
    is_sure: bool = False  # whether that flag overrules the content's words


class At(NamedTuple):
    """The time of the parts that follow."""

    moment: Any


Part = At | UserTurn | CallPart | ReplyPart | ResultPart


def from_openai_chat(message: dict[str, Any]) -> list[Part] | None:
    match message.get("role"):
        case "system" | "developer":
            return []
        case "user":  # in tau2 the user may call tools too, and then says nothing
            return [] if message.get("tool_calls") else [UserTurn(text_of(message.get("content")))]
        case "assistant":
            return [_openai_reply(message)]
        case "tool" | "function":
            results = message.get("tool_messages") or [message]
            return [_openai_result(each) for each in results if each.get("requestor") != "user"]
    return None


def _openai_reply(message: dict[str, Any]) -> ReplyPart:
    legacy = [message["function_call"]] if message.get("function_call") else []
    return ReplyPart([_openai_call(entry) for entry in message.get("tool_calls") or legacy])


def _openai_call(entry: dict[str, Any]) -> CallPart:
    if custom := entry.get("custom"):
        return CallPart(entry.get("id"), custom["name"], {"input": custom["input"]})
    function = entry.get("function") or entry
    if isinstance(function, str):  # Inspect's
        function = entry | {"name": function}
    arguments = first_of(function, ("arguments", "args", "parameters"))
    return CallPart(entry.get("id"), function["name"], arguments or {})


def _openai_result(message: dict[str, Any]) -> ResultPart:
    flags = message.get("error"), message.get("is_error"), message.get("status") == "error"
    content = message.get("content")
    if isinstance(error := message.get("error"), dict):  # Inspect's, beside an empty content
        content = f"{error.get('type')}: {error.get('message')}".removeprefix("unknown: ")
    return ResultPart(first_of(message, ("tool_call_id", "id")), content, any(flags))


def from_anthropic(message: dict[str, Any]) -> list[Part] | None:
    blocks: Any = message.get("content")
    if "role" not in message or not is_blocks(blocks):
        return None
    found: list[Part] = []
    for block in blocks:
        if block["type"] in _CALL_BLOCKS:
            found.append(CallPart(block.get("id"), block["name"], block.get("input") or {}))
        elif block["type"] in _RESULT_BLOCKS:
            failed = bool(block.get("is_error"))
            found.append(ResultPart(block.get("tool_use_id"), block.get("content"), failed))
    if found and message["role"] == "user" and (said := [b for b in blocks if b["type"] == "text"]):
        found.append(UserTurn(text_of(said)))
    return found or None


def from_langchain(message: dict[str, Any]) -> list[Part] | None:
    match message:
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(fields)}:
            kind = fields.get("type") or kind
        case {"type": str(kind), "data": dict(fields)}:
            pass
        case {"type": str(kind), "content": _} | {"role": "human" | "ai" as kind}:
            fields = message
        case _:
            return None
    match kind.lower().removesuffix("chunk").removesuffix("message"):
        case "system":
            return []
        case "human":
            return [UserTurn(text_of(fields.get("content")))]
        case "ai":
            return [_langchain_reply(fields)]
        case "tool" | "function":
            failed = fields.get("status") == "error"
            return [ResultPart(fields.get("tool_call_id"), fields.get("content"), failed)]
    return None


def _langchain_reply(fields: dict[str, Any]) -> ReplyPart:
    """A reply's calls, even those that did not parse. Old versions kept the provider's own."""
    entries = [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
    if entries:
        return ReplyPart([_openai_call(entry) for entry in entries])
    return _openai_reply(fields.get("additional_kwargs") or {})


def from_responses(item: dict[str, Any]) -> list[Part] | None:
    call_id = item.get("call_id")
    match item:
        case {"role": str()}:
            return None
        case {"type": "function_call", "name": name}:
            return [CallPart(call_id, name, item.get("arguments") or {})]
        case {"type": "local_shell_call", "action": action}:
            return [CallPart(call_id, "shell", action)]
        case {"type": "custom_tool_call", "name": name, "input": text}:
            return [CallPart(call_id, name, {"input": text})]
        case {"type": "function_call_output" | "custom_tool_call_output", "output": output}:
            return [ResultPart(call_id, output, item.get("status") in ("incomplete", "failed"))]
        case {"type": "mcp_call", "name": name, "id": call_id}:
            error = item.get("error")
            result = ResultPart(call_id, error or item.get("output"), bool(error))
            return [CallPart(call_id, name, item.get("arguments") or {}), result]
        case {
            "type": "reasoning"
            | "ghost_snapshot"
            | "item_reference"
            | "compaction"
            | "mcp_list_tools"
        }:
            return []
        case {"type": "mcp_approval_request" | "mcp_approval_response"}:
            return []
        case {"type": "web_search_call" | "file_search_call" | "code_interpreter_call"}:
            return []  # the provider runs these itself
    return None


def from_sharegpt(message: dict[str, Any]) -> list[Part] | None:
    is_own = "from" in message and "value" in message
    speaker = message["from"] if is_own else message.get("role")
    value = message["value"] if is_own else message.get("content")
    text = value.rpartition("</think>")[2].strip() if isinstance(value, str) else ""
    if text.startswith("<tool_response>") and speaker not in ("gpt", "assistant", "system"):
        return [_sharegpt_result(each.strip()) for each in _RESULT_TAGS.findall(text)]
    match speaker:
        case "function_call" | "tool_call":
            return [*_sharegpt_calls(text or value)]
        case "observation" | "tool_response" | "function_response":
            return [ResultPart(None, value)]
        case "gpt" | "assistant" if not message.get("tool_calls") and _CALL_TAGS.search(text):
            return [
                ReplyPart(
                    [call for each in _CALL_TAGS.findall(text) for call in _sharegpt_calls(each)]
                )
            ]
        case _ if not is_own:
            return None
        case "human" | "user":
            return [UserTurn(text_of(value))]
    role = "assistant" if speaker == "gpt" else speaker
    return from_openai_chat(message | {"role": role, "content": value})


def _sharegpt_calls(value: Any) -> list[CallPart]:
    calls = decoded(value)
    return [_openai_call(call) for call in (calls if isinstance(calls, list) else [calls])]


def _sharegpt_result(text: str) -> ResultPart:
    match parsed(text):
        case {"name": _, "content": content, **rest} if rest.keys() <= {"tool_call_id"}:
            return ResultPart(rest.get("tool_call_id"), content)
    return ResultPart(None, text)


def from_parts(message: dict[str, Any]) -> list[Part] | None:
    if not isinstance(pieces := message.get("parts"), list):
        return None
    if message.get("kind") in ("request", "response"):
        return [part for piece in pieces for part in _of_pydantic_ai(piece)]
    if "role" not in message:
        return None
    found = [part for piece in pieces for part in _calls_and_results(piece)]
    if message["role"] in ("assistant", "model"):
        results = [part for part in found if isinstance(part, ResultPart)]
        return [ReplyPart([part for part in found if isinstance(part, CallPart)]), *results]
    texts = [first_of(p, ("content", "text")) for p in pieces if p.get("type", "text") == "text"]
    said = "".join(filter(None, texts))
    return [*found, *[UserTurn(said)] * bool(said and message["role"] == "user")]


def _of_pydantic_ai(piece: dict[str, Any]) -> Iterator[Part]:
    kind, call_id, content = piece["part_kind"], piece.get("tool_call_id"), piece.get("content")
    if kind == "user-prompt":
        texts = content if isinstance(content, list) else [content]
        yield UserTurn("".join(text for text in texts if isinstance(text, str)))
    elif kind == "tool-call":
        yield CallPart(call_id, piece["tool_name"], piece.get("args") or {})
    elif kind in ("tool-return", "retry-prompt") and piece.get("tool_name"):
        has_worked = kind == "tool-return" and piece.get("outcome", "success") == "success"
        yield ResultPart(call_id, content, not has_worked)


def _calls_and_results(piece: dict[str, Any]) -> Iterator[Part]:
    if piece.get("type") == "tool_call":
        yield CallPart(piece.get("id"), piece["name"], piece.get("arguments") or {})
    elif piece.get("type") == "tool_call_response":
        yield ResultPart(piece.get("id"), first_of(piece, ("response", "result")))
    elif call := first_of(piece, ("functionCall", "function_call")):
        yield CallPart(call.get("id"), call["name"], call.get("args") or {})
    elif result := first_of(piece, ("functionResponse", "function_response")):
        yield ResultPart(result.get("id"), result.get("response"))
