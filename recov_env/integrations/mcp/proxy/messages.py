"""JSON-RPC messages, one to a line, and the few of MCP's shapes that the proxy must know."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

Json = Mapping[str, Any]
Id = str | int | float

CANCELLED = "notifications/cancelled"
INVALID_REQUEST, METHOD_NOT_FOUND, INTERNAL_ERROR = -32600, -32601, -32603

_PUNCTUATION = re.compile(r"\s*[{:,]?\s*")  # before each name and value of an object


def as_object(value: object) -> Json:
    """The value if it is a JSON object, and else an empty one, as a peer may send anything."""
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_id(value: object) -> Id | None:
    return value if isinstance(value, Id) and not isinstance(value, bool) else None


class ToolRequest(NamedTuple):
    name: str
    arguments: Json


class RpcMessage(NamedTuple):
    """A JSON-RPC message with its bytes, so that one left alone arrives as it was sent."""

    line: bytes
    body: Json
    cause: Exception | None = None  # the transport's failure, for a reply that stands for one

    @classmethod
    def parse(cls, line: bytes) -> Self:
        try:
            return cls(line, as_object(json.loads(line.decode(errors="replace"))))
        except (ValueError, RecursionError):
            return cls(line, {})

    @classmethod
    def of(cls, **fields: Any) -> Self:
        body = {"jsonrpc": "2.0", **fields}
        return cls(json.dumps(body, separators=(",", ":")).encode() + b"\n", body)

    @property
    def id(self) -> Id | None:
        return as_id(self.body.get("id"))

    @property
    def method(self) -> str | None:
        method = self.body.get("method")
        return method if isinstance(method, str) else None

    @property
    def is_request(self) -> bool:
        return self.method is not None and self.id is not None

    @property
    def batch(self) -> list["RpcMessage"]:
        """The requests in a line that holds a list of messages."""
        try:
            bodies = [] if self.body else as_list(json.loads(self.line.decode(errors="replace")))
        except (ValueError, RecursionError):
            return []
        return [each for body in bodies if (each := RpcMessage(b"", as_object(body))).is_request]

    @property
    def params(self) -> Json:
        return as_object(self.body.get("params"))

    @property
    def meta(self) -> Json:
        return as_object(self.params.get("_meta"))

    @property
    def result(self) -> Json:
        return as_object(self.body.get("result"))

    @property
    def error(self) -> Json:
        return as_object(self.body.get("error"))

    @property
    def is_error(self) -> bool:
        """Whether it is an error of either kind: the protocol's, or a tool's."""
        return "result" not in self.body or self.result.get("isError") is True

    @property
    def tool_call(self) -> ToolRequest | None:
        """The tool's name and arguments. None if malformed, which is for the server to say."""
        name, arguments = self.params.get("name"), self.params.get("arguments") or {}
        is_sound = isinstance(name, str) and isinstance(arguments, dict)
        return ToolRequest(str(name), arguments) if is_sound else None

    @property
    def asks_for_input(self) -> bool:
        """Whether a reply asks for input. The call that then brings it is no retry."""
        return self.result.get("resultType") == "input_required"

    @property
    def gives_input(self) -> bool:
        given = self.params.get("inputResponses")
        return given is not None or bool(self.params.get("requestState"))

    @property
    def declines_input(self) -> bool:
        responses = as_object(self.params.get("inputResponses")).values()
        return any(as_object(each).get("action") in ("decline", "cancel") for each in responses)

    @property
    def asks_for_task(self) -> bool:
        return self.params.get("task") is not None

    @property
    def is_task(self) -> bool:
        """Whether a reply is only a handle for the result."""
        return self.result.get("resultType") == "task" or "task" in self.result

    @property
    def value(self) -> object:
        """What the tool returned, as near as can be told."""
        if (structured := self.result.get("structuredContent")) is not None:
            is_wrapped = as_object(structured).keys() == {"result"}  # as SDKs give a plain value
            return structured["result"] if is_wrapped else structured
        if not (texts := self.texts):
            return self.result.get("content")
        try:
            return json.loads("".join(texts))
        except (ValueError, RecursionError):
            return "".join(texts).strip()

    @property
    def blocks(self) -> list[Json]:
        return [as_object(each) for each in as_list(self.result.get("content"))]

    @property
    def texts(self) -> list[str]:
        """The text of its text blocks and its embedded resources."""
        return [text for block in self.blocks if (text := _text_of(block)) is not None]

    @property
    def words(self) -> str:
        """All that a reply says, be it a result or an error."""
        error = self.error
        data = error.get("data") or self.result.get("structuredContent")
        parts = [*self.texts, error.get("message"), data and json.dumps(data, ensure_ascii=False)]
        return "\n".join(str(part) for part in parts if part)

    def answering(self, request: "RpcMessage") -> Self:
        return self if self.id == request.id else self.with_id(request.id)

    def with_id(self, id: Id | None) -> Self:
        """A copy with another id. Every other byte is kept, as parsing would round a decimal."""
        body = {**self.body, "id": id}
        if "id" not in self.body:
            return self.of(**body)._replace(cause=self.cause)
        text = self.line.decode(errors="surrogateescape")
        start, end = _span_of("id", text)
        text = text[:start] + json.dumps(id) + text[end:]
        return self._replace(line=text.encode(errors="surrogateescape"), body=body)

    def with_result(self, **changes: Any) -> Self:
        return self.of(**{**self.body, "result": {**self.result, **changes}})


def _span_of(field: str, text: str) -> tuple[int, int]:
    """Where a JSON object has that field's value. Of two, the last counts."""
    decode, end, span = json.JSONDecoder().raw_decode, 0, (0, 0)

    def next_start() -> int:
        gap = _PUNCTUATION.match(text, end)
        return gap.end() if gap else end

    while text[start := next_start()] != "}":
        name, end = decode(text, start)
        _, end = decode(text, start := next_start())
        span = (start, end) if name == field else span
    return span


def _text_of(block: Json) -> str | None:
    holder = as_object(block.get("resource")) or block
    if "text" in holder:
        return str(holder["text"])
    try:
        return base64.b64decode(holder["blob"]).decode()
    except (KeyError, TypeError, ValueError):
        return None


def error_reply(request: RpcMessage, code: int, text: str) -> RpcMessage:
    return RpcMessage.of(id=request.id, error={"code": code, "message": text})


def batch_error(batch: RpcMessage, code: int, text: str) -> RpcMessage:
    replies = [error_reply(request, code, text).body for request in batch.batch]
    return RpcMessage(json.dumps(replies).encode() + b"\n", {})


def tool_reply(call: RpcMessage, text: str, is_error: bool = False) -> RpcMessage:
    """A text reply that every version of the protocol takes. An error needs no output schema."""
    content = [{"type": "text", "text": text}]
    result = {"content": content, "isError": is_error, "resultType": "complete"}
    return RpcMessage.of(id=call.id, result=result)


def tool_error(call: RpcMessage, text: str) -> RpcMessage:
    """A failed call's reply: a protocol error if it asked for a task, as no result would do."""
    if call.asks_for_task:
        return error_reply(call, INTERNAL_ERROR, text)
    return tool_reply(call, text, is_error=True)
