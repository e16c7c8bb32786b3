"""From a request to a local model's tokens, by its own chat template."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from recov_env._util.literals import as_json
from recov_env.core.tools.schemas import CONTROLS
from recov_env.envs.chat.transcript import Message
from recov_env.policies.llm import strict
from recov_env.policies.llm.backend import Request, diagnosis_in

TODAY = datetime(2026, 1, 1)  # as templates see it, so that a run repeats on another day
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")


def with_fixed_date(template: str) -> str:
    """A template's source, with TODAY in place of each look at the clock."""
    # A clock passed as an argument would reach the template as a string.
    return _CLOCK.sub(lambda call: json.dumps(TODAY.strftime(call["format"])), template)


def require_tools(tokenizer: Any, model: str) -> None:
    probe = Request([{"role": "user", "content": "Hello"}])
    if render(tokenizer, probe) == render(tokenizer, probe._replace(tools=_controls())):
        raise ValueError(
            f"the chat template of {model!r} drops tools; use mode prompted or decision"
        )


def render(
    tokenizer: Any, request: Request, awaits_reply: bool = True, arguments: Message | None = None
) -> str:
    """The prompt, with messages that the template would drop or refuse in a form that it takes."""
    messages = [with_parsed_arguments(message) for message in request.messages]
    most_calls = max(len(message.get("tool_calls", ())) for message in messages)
    if most_calls and not _shows_calls(tokenizer, 1):
        messages = [with_calls_as_text(message) for message in messages]
    elif most_calls > 1 and not _shows_calls(tokenizer, 2):
        messages = _one_call_at_a_time(messages)
    with suppress(ValueError):
        return _applied(tokenizer, messages, request.tools, awaits_reply, arguments)
    return _applied(tokenizer, _without_system(messages), request.tools, awaits_reply, arguments)


def encode(tokenizer: Any, text: str) -> list[int]:
    tokens: list[int] = tokenizer.encode(text, add_special_tokens=False, verbose=False)
    return tokens


def with_parsed_arguments(message: Message) -> Message:
    """A message as templates want it: arguments as objects, and no text that repeats a call."""
    if "tool_calls" not in message:
        return message
    calls = [call | {"function": _parsed(call["function"])} for call in message["tool_calls"]]
    return message | {"content": diagnosis_in(message), "tool_calls": calls}


def with_calls_as_text(message: Message) -> Message:
    """A message with its calls as text, for a template that shows only text, as SmolLM3's does."""
    if "tool_calls" not in message:
        return message
    calls = [as_json(_parsed(call["function"])) for call in message["tool_calls"]]
    lines = [diagnosis_in(message), *(f"<tool_call>\n{call}\n</tool_call>" for call in calls)]
    return {"role": "assistant", "content": "\n".join(filter(None, lines))}


def _parsed(function: Message) -> Message:
    given = function["arguments"]
    return function | {"arguments": json.loads(given) if isinstance(given, str) else given}


def _applied(
    tokenizer: Any,
    messages: list[Message],
    tools: list[Message] | None,
    awaits_reply: bool,
    arguments: Message | None = None,
) -> str:
    try:
        text: str = tokenizer.apply_chat_template(
            messages,
            tools=tools,
            chat_template=with_fixed_date(tokenizer.get_chat_template(tools=tools)),
            add_generation_prompt=awaits_reply,
            tokenize=False,
            **(arguments or {}),
        )
    except Exception as error:  # a template may raise anything
        reason = " ".join(str(error).split())
        raise ValueError(
            f"the chat template of {tokenizer.name_or_path!r} refuses the messages: {reason}"
        ) from None
    return text


def _shows_calls(tokenizer: Any, count: int) -> bool:
    """Whether the template shows this many calls of one message."""
    functions = [{"name": "wait", "arguments": {"why": f"probe-{n}"}} for n in range(count)]
    calls = [
        {"id": f"call{n:05}", "type": "function", "function": f} for n, f in enumerate(functions)
    ]
    messages: list[Message] = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "", "tool_calls": calls},
    ]
    try:
        return f"probe-{count - 1}" in _applied(tokenizer, messages, _controls(), False)
    except ValueError:
        return False


def _one_call_at_a_time(messages: list[Message]) -> list[Message]:
    """The messages, split so that each call stands just before its own result."""
    result: list[Message] = []
    later: list[Message] = []
    for message in messages:
        if message.get("tool_calls"):
            first, *later = message["tool_calls"]
            result.append(message | {"tool_calls": [first]})
            continue
        result.append(message)
        if later and message["role"] == "tool":
            result.append({"role": "assistant", "content": "", "tool_calls": [later.pop(0)]})
    return result


def _without_system(messages: list[Message]) -> list[Message]:
    return strict.merged(m | {"role": "user"} if m["role"] == "system" else m for m in messages)


def _controls() -> list[Message]:
    return [tool.to_openai() for tool in CONTROLS.values()]


def first_tokens(tokenizer: Any, choices: Sequence[str]) -> dict[int, str]:
    """Each choice by its first token. Empty if those do not tell the choices apart."""
    found = {tokenizer.encode(choice, add_special_tokens=False)[0]: choice for choice in choices}
    return found if len(found) == len(choices) else {}
