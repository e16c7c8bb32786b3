"""Telling a failed tool call from a result, where a transcript has only the text of either."""

import json
import re
from collections.abc import Mapping
from http import HTTPStatus

from recov_env.core.classifier.statuses import NO_ERROR

# Frameworks put these first, or last. A result that only mentions an error has it elsewhere.
_OPENINGS = re.compile(
    "|".join((
        r"(?i:(tool (call |execution )?)?(error|exception)) ?(:|$)",  # LangGraph, tau-bench
        r"Error (executing|invoking|calling|running|in) (tool|function)",  # LangGraph, MCP
        r"Tool '[^']*' (failed after \d|timed out after \d)",  # LangChain, OpenAI Agents SDK
        r"An error occurred while (running the tool|parsing tool arguments)",  # OpenAI Agents SDK
        r"Tool (input validation error|execution (failed|was rejected)|call failed)",
        r"MCP error -?\d+|Unknown tool( name)?: |Input validation error: |<tool_use_error>",
        r"\S+ is not a valid tool, try",
        r"Traceback \(most recent call last\)",
        r"(\w+\.)*[A-Z]\w*(Error|Exception)(: |\(['\"])",
        r"HTTP (Error )?[45]\d\d(:| [A-Z]|$)|[45]\d\d (Client|Server) Error: ",
        *(rf"{each.value} {re.escape(each.phrase)}\b" for each in HTTPStatus if each >= 400),
    ))
)  # fmt: skip
_ENDINGS = (
    "\n\nFix the errors and try again.",  # Pydantic AI
    "\n Please fix your mistakes.",  # LangGraph
)
_FLAGS = {"isError": True, "is_error": True, "ok": False, "success": False}
TELLING_FIELDS = frozenset((*_FLAGS, "error", "errors", "status"))  # a failure has one of them
# A record with other fields, such as a failed job that was looked up, is a result.
_ENVELOPE = {
    *("error", "errors", "status", "status_code", "code", "message", "detail", "details", "type"),
    *("request_id", "retry_after", "data", "result", "response"),
}
_LONGEST_OPENING = 200


def _may_fail(text: str) -> bool:
    """Whether a JSON text is worth parsing. This is many times as quick as a regular expression."""
    return "error" in text.lower() or '"ok"' in text or '"success"' in text or "\\u" in text


def reports_failure(result: object) -> bool:
    """Whether a tool's result, as text or as parsed JSON, says that the call itself failed."""
    if isinstance(result, str):
        text = result.strip()
        if not text.startswith("{"):
            return bool(_OPENINGS.match(text, 0, _LONGEST_OPENING)) or text.endswith(_ENDINGS)
        if not _may_fail(text):
            return False
        try:
            result = json.loads(text)
        except (RecursionError, ValueError):
            return text.startswith(("{'error': '", "{'error': {", "{'error': \""))
    if not isinstance(result, Mapping):
        return False
    for name, value in _FLAGS.items():
        if result.get(name) is value:
            return True
    if not _ENVELOPE.issuperset(result) or any(map(result.get, ("data", "result", "response"))):
        return False
    error = result.get("error") or result.get("errors")
    has_error = bool(error) and str(error).lower() not in NO_ERROR
    return has_error or str(result.get("status")).lower() == "error"
