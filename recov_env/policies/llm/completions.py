"""Reading a server's answer, which may be a failure although its status is 200."""

import json
import re
from collections.abc import Mapping
from typing import Any

from recov_env.envs.chat.reader import read_reply, split_thinking
from recov_env.policies.llm.backend import NoReplyError, Reply

FAILED = 599  # stands for the status of a failure that gives none
UNPARSED = 499  # stands for a failure to parse the model's call, which must not be retried

# The server has kept the call's text, so the model is told of a tool that does not exist.
UNREADABLE_CALL = Reply(json.dumps({"name": "unreadable_call", "arguments": {}}))

# Finish reasons, in every provider's spelling. Any other is the provider's own failure.
_ENDED = re.compile(r"|stop.*|eos.*|end.*|completed?|finished|tool.?(calls?|use)|function_call")
_CUT = re.compile(r".*(length|max.*tokens|context_window).*")
_FILTERED = re.compile(
    r".*(content.?filter|safety|recitation|refusal|sensitive|prohibited|blocklist|guardrail).*"
)
_LOOPED = re.compile(r"repetition.*")
_KNOWN_REASONS = (_ENDED, _CUT, _FILTERED, _LOOPED)

# How Ollama's parsers, llama.cpp's and Gemini's blame the model.
_PARSER_ERROR = re.compile(
    r"error parsing tool call|XML syntax error on line|expected element type <function>"
    r"|Failed to parse input at pos|model produced output that does not match"
    r"|MALFORMED_FUNCTION_CALL"
)


def blames_the_model(answer: Any) -> bool:
    """Whether a failed answer says that the model's own call could not be parsed."""
    return bool(_PARSER_ERROR.search(str(complaint_in(answer))))


def true_status(answer: Any) -> int:
    try:
        error = answer.get("error") or answer["choices"][0].get("error")
        if not error:
            choice = answer["choices"][0]
            is_known = any(kind.fullmatch(_reason(choice)) for kind in _KNOWN_REASONS)
            has_message = isinstance(choice.get("message"), dict) or _is_filtered(choice)
            return 200 if is_known and has_message else FAILED
        status = int(error.get("code") or error["status"])
    except (AttributeError, LookupError, TypeError, ValueError):
        return FAILED
    return status if 400 <= status < 600 else FAILED


def complaint_in(answer: Any) -> object:
    """The part of a failed answer that says why."""
    match answer:
        case {"choices": [{"error": error}, *_]} if error:
            return error
        case {"choices": [{"finish_reason": str(reason)}, *_]}:
            return f"the reply ended with {reason!r}"
    return answer


def reply_in(answer: Any, true_names: Mapping[str, str], limit: object) -> Reply:
    """`true_names` are those of the tools that were sent under an alias."""
    choice, usage = answer["choices"][0], answer.get("usage") or {}
    if _is_filtered(choice):
        raise NoReplyError("content_filter", str(complaint_in(answer)), passing=False)
    message, reason = choice["message"], _reason(choice)
    prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
    tokens = (prompt, completion) if type(prompt) is type(completion) is int else None
    text = _text(message, true_names)
    if _LOOPED.fullmatch(reason):  # more room would not help, and a thought's calls were never made
        said = text if message.get("tool_calls") else split_thinking(text)[0]
        return Reply(said, tokens, False, message)
    # Some servers say "tool_calls" for a call that they cut off.
    is_cut = bool(_CUT.fullmatch(reason) or (limit and completion == limit and reason != "stop"))
    return Reply(text, tokens, is_cut, message)


def _reason(choice: Mapping[str, Any]) -> str:
    return str(choice.get("finish_reason") or "").lower()


def _is_filtered(choice: Mapping[str, Any]) -> bool:
    return bool(_FILTERED.fullmatch(_reason(choice)))


def _text(message: Mapping[str, Any], true_names: Mapping[str, str]) -> str:
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part.get("text", "") for part in text)
    if calls := message.get("tool_calls") or message.get("function_call"):
        # llama.cpp leaves the line break before a call, and a template would add one each turn.
        text = json.dumps({"content": str(text).rstrip(), "tool_calls": calls})
    elif not text and (thought := message.get("reasoning_content") or message.get("reasoning")):
        text = f"<think>{thought}</think>"
    return _with_true_names(str(text), true_names) if true_names else str(text)


def _with_true_names(text: str, true_names: Mapping[str, str]) -> str:
    calls, content = read_reply(text, true_names)
    if not any(call.name in true_names for call in calls):
        return text
    # 0, as null would be read as no arguments, and these could not be read.
    renamed = [
        {"name": true_names.get(name, name), "arguments": 0 if arguments is None else arguments}
        for name, arguments in calls
    ]
    return json.dumps({"content": content, "tool_calls": renamed})
