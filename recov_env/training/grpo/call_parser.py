"""Lets TRL find the tool calls in a model's replies."""

from contextlib import suppress
from typing import Any

from recov_env.policies.llm import templates
from recov_env.policies.llm.backend import Request

_CALL = {"type": "function", "function": {"name": "wait", "arguments": {"seconds": 2}}}


def add_call_parser(tokenizer: Any) -> Any:
    """Give a tokenizer the `response_template` with which TRL reads its model's tool calls.

    TRL has one for each chat template that it knows. This adds one for any other model that writes
    a call as JSON in `<tool_call>` tags, as Granite 4 does.

    Args:
        tokenizer: A tokenizer with a chat template. One that has a `response_template` keeps it.

    Returns:
        The same tokenizer, to pass to `GRPOTrainer` as its `processing_class`.
    """
    from trl.chat_template_utils import add_response_schema, parse_response, supports_tool_calling

    name = tokenizer.name_or_path
    if not supports_tool_calling(tokenizer):
        raise ValueError(
            f"the chat template of {name!r} drops tool calls, which TRL needs for live episodes; "
            "choose another model"
        )
    if getattr(tokenizer, "response_template", None):
        return tokenizer
    with suppress(ValueError):
        return add_response_schema(tokenizer)
    asked = Request([{"role": "user", "content": "Hello"}])
    answered = Request([*asked.messages, {"role": "assistant", "tool_calls": [_CALL]}])
    prompt = templates.render(tokenizer, asked)
    opening = prompt.removeprefix(templates.render(tokenizer, asked, awaits_reply=False))
    reply = templates.render(tokenizer, answered, awaits_reply=False).removeprefix(prompt)
    tokenizer.response_template = _tagged_json(opening, tokenizer.eos_token)
    tokens, prefix = (templates.encode(tokenizer, text) for text in (reply, prompt))
    if parse_response(tokenizer, tokens, prefix).get("tool_calls") != [_CALL]:
        tokenizer.response_template = None
        raise ValueError(
            f"TRL cannot read the tool calls of {name!r}: give its tokenizer a response_template"
        )
    return tokenizer


def _tagged_json(opening: str, ending: str) -> dict[str, Any]:
    """A response template of transformers, for replies between these two texts."""
    calls = {
        "open": "<tool_call>",
        "close": "</tool_call>",
        "content": "json",
        "repeats": True,
        "transform": {"type": "function", "function": "{content}"},
    }
    fields = {"tool_calls": calls, "content": {"close": ending, "content": "text"}}
    return {"start_anchor": opening, "defaults": {"role": "assistant"}, "fields": fields}
