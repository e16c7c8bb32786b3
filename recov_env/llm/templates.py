"""From a request to a local model's tokens, by its own chat template."""

import json
from collections.abc import Sequence
from typing import Any

from recov_env.llm.backend import Request
from recov_env.llm.config import LlmConfig
from recov_env.model.tools import CONTROLS


def check(tokenizer: Any, config: LlmConfig) -> None:
    if not tokenizer.chat_template:
        raise ValueError(f"the model {config.model!r} has no chat template")
    tools = [tool.to_openai() for tool in CONTROLS.values()]
    probe = Request([{"role": "user", "content": "Hello"}])
    shows_tools = encode(tokenizer, probe) != encode(tokenizer, probe._replace(tools=tools))
    if config.mode == "native" and not shows_tools:
        raise ValueError(
            f"the chat template of {config.model!r} drops tools; use mode prompted or decision"
        )


def encode(tokenizer: Any, request: Request) -> list[int]:
    messages = [_with_parsed_arguments(message) for message in request.messages]
    text = tokenizer.apply_chat_template(
        messages, tools=request.tools, add_generation_prompt=True, tokenize=False
    )
    tokens: list[int] = tokenizer.encode(text, add_special_tokens=False, verbose=False)
    return tokens


def _with_parsed_arguments(message: dict[str, Any]) -> dict[str, Any]:
    """Templates want arguments as objects, and would show a call twice if its text were kept."""
    if "tool_calls" not in message:
        return message
    functions = [(call, call["function"]) for call in message["tool_calls"]]
    calls = [c | {"function": f | {"arguments": json.loads(f["arguments"])}} for c, f in functions]
    return message | {"content": "", "tool_calls": calls}


def first_tokens(tokenizer: Any, choices: Sequence[str]) -> dict[int, str]:
    """Each choice by its first token. Empty if those do not tell the choices apart."""
    found = {tokenizer.encode(choice, add_special_tokens=False)[0]: choice for choice in choices}
    return found if len(found) == len(choices) else {}
