"""What a server adds to an assistant message and wants back, such as the model's reasoning.

A transcript has none of it, so that it reads the same whichever server played.
"""

from collections.abc import Mapping, Sequence
from typing import Any

Message = dict[str, Any]

FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")


def fields_of(part: Mapping[str, Any]) -> Message:
    """Of a message or of one of its calls."""
    return {name: part[name] for name in FIELDS if part.get(name) is not None}


def restored(messages: Sequence[Message], originals: Sequence[Message | None]) -> list[Message]:
    """`originals` has each assistant message as it came, in order."""
    remaining, result = iter(originals), []
    ids: dict[str, str] = {}  # from the transcript's to the server's
    for message in messages:
        if message["role"] == "assistant" and (original := next(remaining, None)):
            result.append(_restored(message, original, ids))
        elif message.get("tool_call_id") in ids:
            result.append(message | {"tool_call_id": ids[message["tool_call_id"]]})
        else:
            result.append(message)
    return result


def _restored(message: Message, original: Message, ids: dict[str, str]) -> Message:
    message = message | fields_of(original)
    ours, theirs = message.get("tool_calls"), original.get("tool_calls")
    if not (ours and isinstance(theirs, list) and len(ours) == len(theirs)):
        return message
    calls = []
    for call, sent in zip(ours, theirs, strict=True):
        given = sent if isinstance(sent, dict) else {}
        # A signature may be tied to its call's id. Some servers give every call the same one.
        if isinstance(own := given.get("id"), str) and own and own not in ids.values():
            ids[call["id"]] = own
        calls.append(call | fields_of(given) | {"id": ids.get(call["id"], call["id"])})
    return message | {"tool_calls": calls}
