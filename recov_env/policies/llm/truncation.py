"""Noticing from its token counts that a server has silently dropped part of a prompt."""

import json
from collections.abc import Sequence
from typing import Any

from recov_env.envs.chat import echo
from recov_env.envs.chat.reader import split_thinking
from recov_env.policies.llm.backend import NoReplyError

Message = dict[str, Any]

_SMALLEST_CONTEXT = 512  # a lower count is a placeholder, or leaves out what was cached
_MOST_REMEMBERED = 100_000  # prompts


class TruncationWatch:
    def __init__(self) -> None:
        self._counts: dict[int, int] = {}  # by a prompt's hash

    def check(self, messages: Sequence[Message], setting: object, tokens: int) -> None:
        """`setting` is all else that the count depends on, such as the tools and the provider."""
        if tokens < _SMALLEST_CONTEXT:
            return
        start = json.dumps(setting)
        if len(self._counts) > _MOST_REMEMBERED:
            self._counts.clear()
        self._counts[hash((start, json.dumps(messages)))] = tokens
        earlier = self._counts.get(hash((start, json.dumps(_turn_before(messages)))), 0)
        words = sum(len(split_thinking(each["content"])[0].split()) for each in messages)
        if tokens < words:
            evidence = f"{tokens:,} tokens in a prompt of {words:,} words"
        elif tokens <= earlier:
            evidence = f"{earlier:,} tokens in a prompt, and {tokens:,} after it grew"
        else:
            return
        advice = "Raise its context length (in Ollama, OLLAMA_CONTEXT_LENGTH)"
        detail = f"the server counted {evidence}, so it dropped a part. {advice}"
        raise NoReplyError("prompt_truncated", detail, passing=False)


def _turn_before(messages: Sequence[Message]) -> Sequence[Message]:
    """The prompt that this one extends. Empty if this one might rightly count as shorter."""
    replies = [place for place, each in enumerate(messages) if each["role"] == "assistant"]
    has_thoughts = any(
        echo.fields_of(messages[place]) or split_thinking(messages[place]["content"])[1]
        for place in replies
    )
    if not replies or (has_thoughts and messages[-1]["role"] == "user"):
        return []  # templates drop the thoughts that came before a user's message
    return messages[: replies[-1]]
