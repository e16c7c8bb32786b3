"""The messages of one episode, which are all that a language model needs of it.

A transcript leaves out a server's reasoning and call ids, so that it reads the same whichever
server played. `restored` puts them back for that server.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from recov_env._util.errors import brief, encodable
from recov_env._util.literals import as_json
from recov_env.envs.chat.reader import ToolCall, read_reply

Message = dict[str, Any]

FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")

MAX_REPLIES = 100  # in a live episode, which has no budget to end it


def fields_of(part: Mapping[str, Any]) -> Message:
    """A server's own fields, such as its reasoning, in a message or in one of its calls."""
    return {name: part[name] for name in FIELDS if part.get(name) is not None}


def restored(messages: Sequence[Message], originals: Sequence[Message | None]) -> list[Message]:
    """The messages with their server's fields and call ids, from each reply in `originals`."""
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


class Response(NamedTuple):
    """What answers an action: the text that the agent reads, and what that text is made of."""

    text: str
    data: Message | None = None  # if the text is this, as JSON
    error: str | None = None  # in its own words
    summary: str | None = None  # for a short prompt, if the text will not do

    @property
    def complaint(self) -> str | None:
        """The error, or else a result's warning."""
        return self.error or (self.data or {}).get("warning")


def data_response(data: Message, summary: str | None = None) -> Response:
    return Response(encodable(as_json(data)), data, summary=summary)


def error_response(kind: str, words: str) -> Response:
    return Response(encodable(f"{kind}: {words}"), error=encodable(words))


def reply_text(reply: object, what: str) -> str:
    """A reply as the text that a transcript reads. It may be text, calls, or a whole message."""
    if isinstance(reply, BaseModel):  # as OpenAI's client gives it
        reply = reply.model_dump(mode="json", exclude_none=True)
    if isinstance(reply, dict) and reply.get("role") == "assistant":
        content = reply.get("content") or ""
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content if isinstance(part, dict))
        # A message's own name is no tool's.
        reply = {key: value for key, value in reply.items() if key != "name"} | {"content": content}
    if isinstance(reply, dict | list):
        return json.dumps(reply)
    if not isinstance(reply, str):
        raise TypeError(f"{what} must be text, a call or an assistant message, not {brief(reply)}")
    return reply


class Transcript(ABC):
    ended = False

    def __init__(self, instructions: str, prompt: str) -> None:
        self.complaints: dict[int, str] = {}  # by the place of their message
        self._call_ids = 0
        self._messages: list[Message] = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": prompt},
        ]

    def messages(self) -> list[Message]:
        """A fresh copy of the messages, in OpenAI's format."""
        return [_copied(m) if "tool_calls" in m else m.copy() for m in self._messages]

    @property
    def just_failed(self) -> bool:
        return len(self._messages) - 1 in self.complaints

    @abstractmethod
    def tools(self) -> list[Message]:
        """A fresh copy of the tools' schemas, in OpenAI's format."""

    @property
    @abstractmethod
    def names(self) -> Collection[str]:
        """The names of the tools on offer."""

    @property
    @abstractmethod
    def sampling_key(self) -> tuple[object, ...]:
        """The key that seeds the model, which differs with each episode and turn."""

    @abstractmethod
    def say(self, reply: str) -> Sequence[object]:
        """Act on the agent's reply: a turn for each of its calls, until the episode ends."""

    @abstractmethod
    def _respond(self, call: ToolCall | None) -> Response:
        """Answers one call, or a reply that has none."""

    def _add_reply(self, reply: str) -> None:
        calls, content = read_reply(reply, self.names)
        message: Message = {"role": "assistant", "content": encodable(content or "")}
        self._messages.append(message)
        if not calls:
            self._add_response({"role": "user"}, self._respond(None))
            return
        message["tool_calls"] = [self._entry(call) for call in calls]
        for call, entry in zip(calls, message["tool_calls"], strict=True):
            response = _NOT_RUN if self.ended else self._respond(call)
            self._add_response({"role": "tool", "tool_call_id": entry["id"]}, response)

    def _add_response(self, header: Message, response: Response) -> None:
        if complaint := response.complaint:
            self.complaints[len(self._messages)] = complaint
        self._messages.append(header | {"content": response.text})

    def _entry(self, call: ToolCall) -> Message:
        self._call_ids += 1
        arguments = as_json(call.arguments or {})
        function = {"name": encodable(call.name), "arguments": encodable(arguments)}
        return {"id": f"call{self._call_ids:05}", "type": "function", "function": function}


_NOT_RUN = Response("Not run: the task has ended.")


def _copied(message: Message) -> Message:
    calls = [{**call, "function": call["function"].copy()} for call in message["tool_calls"]]
    return {**message, "tool_calls": calls}
