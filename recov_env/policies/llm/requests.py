"""A conversation as a request to a model, in each of the three modes."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, cast

from recov_env.core.tools.schemas import ToolSchema
from recov_env.envs.chat.conversation import Conversation
from recov_env.envs.chat.transcript import Message, Transcript
from recov_env.policies.llm import decision
from recov_env.policies.llm.backend import RECOVERY, Request, diagnosis_in

_FORMAT = 'Reply with one call as JSON and nothing else: {"name": ..., "arguments": {...}}.'

# Small models make no valid call from a description alone. The examples show no recovery.
EXAMPLES = (
    (
        "user",
        "Tools:\nfind_city(postcode: string): Find a city.\nget_weather(city_id: integer): Get the "
        "weather.\nfinish(answer?: string): Report success.\n\n"
        'Tell me the weather at the postcode "4051".\n\nPlan:\n1. find_city\n2. get_weather',
    ),
    ("assistant", '{"name": "find_city", "arguments": {"postcode": "4051"}}'),
    ("user", '{"result": {"city_id": 88}}'),
    ("assistant", '{"name": "get_weather", "arguments": {"city_id": 88}}'),
    ("user", '{"result": {"sky": "cloudy"}}'),
    ("assistant", '{"name": "finish", "arguments": {"answer": "cloudy"}}'),
)

Mode = Literal["native", "prompted", "decision"]
Adviser = Callable[[str], str | None]  # from an error to advice on it

_DIAGNOSE = {
    "decision": f'After a failure, reply "{RECOVERY} <diagnosis>" and then "Action: <action>".',
    "calls": f'After a failure, write a line "{RECOVERY} <diagnosis>" before your call.',
}


def _prompted_messages(messages: Sequence[Message], tools: Sequence[Message]) -> list[Message]:
    system, task, *history = messages
    listing = "\n".join(_signature(ToolSchema.from_openai(tool)) for tool in tools)
    turns = [
        ("system", f"{system['content']}\n\n{_FORMAT}"),
        *EXAMPLES,
        (
            "user",
            f"That was an example. Here is your task.\nTools:\n{listing}\n\n{task['content']}",
        ),
        *(turn for message in history for turn in _plain(message)),
    ]
    return [
        {"role": role, "content": "\n".join(text for _, text in group)}
        for role, group in itertools.groupby(turns, key=lambda turn: turn[0])
    ]


def _plain(message: Message) -> Iterator[tuple[str, str]]:
    if "tool_calls" in message and (diagnosis := diagnosis_in(message)):
        yield "assistant", diagnosis
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        yield "assistant", f'{{"name": {json.dumps(name)}, "arguments": {arguments}}}'
    if "tool_calls" not in message:
        yield "assistant" if message["role"] == "assistant" else "user", message["content"]


def _signature(tool: ToolSchema) -> str:
    required = tool.schema.get("required", ())
    parameters = [
        f"{name}{'' if name in required else '?'}: {_type(schema)}"
        for name, schema in tool.parameters.items()
    ]
    return f"{tool.name}({', '.join(parameters)}): {tool.description}"


def _type(schema: Mapping[str, Any]) -> str:
    """A bare type by its name, and anything more as its schema."""
    bare = schema.keys() == {"type"} and isinstance(schema["type"], str)
    return str(schema["type"]) if bare else json.dumps(schema, ensure_ascii=False)


class Prompting(NamedTuple):
    """How a transcript is put to a model: the mode, any hints, and the wording."""

    mode: Mode
    advise: Adviser | None = None  # adds a hint to each failure
    prompt: decision.Prompt = "full"

    def request(self, transcript: Transcript, diagnose: bool = False) -> Request:
        """The request for the next turn. `diagnose` asks for Recovery: turns."""
        mode, advise, prompt = self
        if mode != "decision":
            return calls_request(hinted(transcript, advise), transcript.tools(), mode, diagnose)
        conversation = cast(Conversation, transcript)  # decision mode needs a plan
        hint = _hint(conversation.trouble(), advise)
        messages = decision.decision_messages(conversation, hint, prompt)
        if diagnose:
            return Request(_instructed(messages, _DIAGNOSE["decision"]))
        return Request(messages, choices=decision.CHOICES)


def calls_request(
    messages: list[Message], tools: list[Message], mode: Mode, diagnose: bool
) -> Request:
    request = (
        Request(_prompted_messages(messages, tools))
        if mode == "prompted"
        else Request(messages, tools)
    )
    if diagnose:
        return request._replace(messages=_instructed(request.messages, _DIAGNOSE["calls"]))
    return request


def hinted(transcript: Transcript, advise: Adviser | None) -> list[Message]:
    messages = transcript.messages()
    for place, complaint in transcript.complaints.items():
        if hint := _hint(complaint, advise):
            messages[place]["content"] += f"\n{hint}"
    return messages


def _hint(error: str | None, advise: Adviser | None) -> str | None:
    advice = advise(error) if error and advise else None
    return advice and f"Hint: {advice}"


def _instructed(messages: Sequence[Message], instruction: str) -> list[Message]:
    system, *others = messages
    return [system | {"content": f"{system['content']}\n{instruction}"}, *others]
