"""Messages that are lists of `parts`: OpenTelemetry's, Gemini's and Pydantic AI's."""

from collections.abc import Iterator
from typing import Any

from recov_env.tasks.traces.calls import first_of
from recov_env.tasks.traces.messages.parts import Answered, Asked, Part, Reply, UserTurn


def parts(message: dict[str, Any]) -> list[Part] | None:
    if not isinstance(pieces := message.get("parts"), list):
        return None
    if message.get("kind") in ("request", "response"):
        return [part for piece in pieces for part in _of_pydantic_ai(piece)]
    if "role" not in message:
        return None
    found = [part for piece in pieces for part in _calls_and_results(piece)]
    if message["role"] in ("assistant", "model"):
        results = [part for part in found if isinstance(part, Answered)]
        return [Reply([part for part in found if isinstance(part, Asked)]), *results]
    texts = [first_of(p, ("content", "text")) for p in pieces if p.get("type", "text") == "text"]
    said = "".join(filter(None, texts))
    return [*found, *[UserTurn(said)] * bool(said and message["role"] == "user")]


def _of_pydantic_ai(piece: dict[str, Any]) -> Iterator[Part]:
    kind, call_id, content = piece["part_kind"], piece.get("tool_call_id"), piece.get("content")
    if kind == "user-prompt":
        texts = content if isinstance(content, list) else [content]
        yield UserTurn("".join(text for text in texts if isinstance(text, str)))
    elif kind == "tool-call":
        yield Asked(call_id, piece["tool_name"], piece.get("args") or {})
    elif kind in ("tool-return", "retry-prompt") and piece.get("tool_name"):
        has_worked = kind == "tool-return" and piece.get("outcome", "success") == "success"
        yield Answered(call_id, content, not has_worked)


def _calls_and_results(piece: dict[str, Any]) -> Iterator[Part]:
    if piece.get("type") == "tool_call":
        yield Asked(piece.get("id"), piece["name"], piece.get("arguments") or {})
    elif piece.get("type") == "tool_call_response":
        yield Answered(piece.get("id"), first_of(piece, ("response", "result")))
    elif call := first_of(piece, ("functionCall", "function_call")):
        yield Asked(call.get("id"), call["name"], call.get("args") or {})
    elif result := first_of(piece, ("functionResponse", "function_response")):
        yield Answered(result.get("id"), result.get("response"))
