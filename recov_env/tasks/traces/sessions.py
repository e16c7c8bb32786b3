"""Session logs, with a message on each line, as coding agents write them."""

import re
from collections.abc import Iterator
from typing import Any

from recov_env.tasks.traces.calls import first_of
from recov_env.tasks.traces.messages import transcript
from recov_env.tasks.traces.values import text_of

_IDS = ("sessionId", "session_id", "conversation_id", "thread_id")
# The lines of Claude Code and of Codex that hold no message of the conversation.
_BOOKKEEPING = {
    *("summary", "system", "result", "progress", "file-history-snapshot", "queue-operation"),
    *("attachment", "last-prompt", "custom-title", "ai-title", "permission-mode"),
    *("session_meta", "turn_context", "event_msg", "compacted"),
}
# What those programs say in the user's place.
_NOT_THE_USERS = re.compile(
    r"\s*(<(environment_context|user_instructions|(local-)?command-\w+)>|# AGENTS\.md instr)"
)


def message_on(line: Any) -> Any:
    """The line itself, or what it holds under a key beside its time."""
    if not isinstance(line, dict):
        return None
    item = line.get("payload") if line.get("type") == "response_item" else line.get("message")
    return next(filter(transcript.is_message, (line, item)), None)


class Sessions:
    """Gathers lines into a transcript for each session, and one for each of its sub-agents."""

    def __init__(self) -> None:
        self._messages: dict[tuple[str, str], list[Any]] = {}
        self._latest = ""  # Codex names a session once, on its first line

    def take(self, line: Any) -> bool:
        """Whether it is a line of a session."""
        if (message := message_on(line)) is None:
            kind = line.get("type") if isinstance(line, dict) else None
            if kind == "session_meta" and isinstance(line.get("payload"), dict):
                self._latest = str(line["payload"].get("id") or "")
            return isinstance(kind, str) and kind in _BOOKKEEPING
        if line.get("isMeta") or _is_the_programs(message):
            return True
        helper = line.get("parent_tool_use_id") or (line.get("isSidechain") and "sub-agent")
        agent = str((helper and (line.get("agentId") or helper)) or "")
        moment = {transcript.MOMENT: line.get("timestamp")} if message is not line else {}
        session = str(first_of(line, *_IDS) or self._latest)
        self._messages.setdefault((session, agent), []).append(message | moment)
        return True

    def transcripts(self) -> Iterator[dict[str, Any]]:
        for (session, agent), messages in self._messages.items():
            yield {"id": session, "messages": messages, transcript.SUB_AGENT: agent}


def _is_the_programs(message: dict[str, Any]) -> bool:
    content = message.get("content") if message.get("role") == "user" else None
    return bool(content and _NOT_THE_USERS.match(text_of(content)))
