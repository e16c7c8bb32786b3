"""Session logs, with a message on each line, as coding agents write them."""

import re
from collections.abc import Iterator
from typing import Any

from recov_env.tasks.traces import codex
from recov_env.tasks.traces.calls import first_of
from recov_env.tasks.traces.messages import transcript
from recov_env.tasks.traces.values import is_blocks

_IDS = ("sessionId", "session_id", "conversation_id", "thread_id")
# Each release of these programs adds kinds of lines, so bookkeeping is known by its fields.
_OF_BOOKKEEPING = {*_IDS, "payload", "item", "leafUuid", "messageId"}
# What those programs say in the user's place.
_NOT_THE_USERS = re.compile(
    r"\s*(<(environment_context|user_instructions|(local-)?command-\w+|system-reminder"
    r"|task-notification)>|# AGENTS\.md instr)"
)


def message_on(line: Any) -> Any:
    """The line itself, or what it holds under a key beside its time."""
    if not isinstance(line, dict):
        return None
    kind = line.get("type")
    item = line.get("payload") if kind == "response_item" else line.get("message")
    is_a_copy = "sessionId" in line and kind not in (None, "user", "assistant", "message")
    found = next(filter(transcript.is_message, (line, None if is_a_copy else item)), None)
    return found or codex.finished_call(line)


class Sessions:
    """Gathers lines into a transcript for each session, and one for each of its sub-agents."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, str], list[Any]] = {}
        self._latest = ""  # Codex names a session once, on its first line

    def take(self, line: Any) -> bool:
        """Whether it is a line of a session."""
        if message_on(line) is None:
            match line:
                case {"type": "session_meta", "payload": {"id": name}} | {"thread_id": name}:
                    self._latest = str(name)
            if not (isinstance(line, dict) and isinstance(kind := line.get("type"), str)):
                return False
            return kind.startswith("turn.") or not _OF_BOOKKEEPING.isdisjoint(line)
        helper = line.get("parent_tool_use_id") or (line.get("isSidechain") and "sub-agent")
        agent = str((helper and (line.get("agentId") or helper)) or "")
        session = str(first_of(line, _IDS) or self._latest)
        if not line.get("isMeta"):
            self._lines.setdefault((session, agent), []).append(line)
        return True

    def transcripts(self) -> Iterator[dict[str, Any]]:
        for (session, agent), lines in self._lines.items():
            is_codex = all(
                e.get("type") == "response_item" or codex.finished_call(e) for e in lines
            )
            messages = codex.messages_of(lines) if is_codex else map(_message, lines)
            own = list(filter(None, map(_without_the_programs_words, messages)))
            yield {"id": session, "messages": own, transcript.SUB_AGENT: agent}


def _message(line: dict[str, Any]) -> dict[str, Any]:
    message: dict[str, Any] = message_on(line)
    if message is line:
        return line
    # A command's exit code sets its flag, whatever it has printed.
    ran = first_of(line, ("toolUseResult", "tool_use_result"))
    is_sure = isinstance(ran, dict) and "stdout" in ran
    return {**message, transcript.MOMENT: line.get("timestamp"), transcript.SURE: is_sure}


def _without_the_programs_words(message: dict[str, Any]) -> dict[str, Any] | None:
    content = message.get("content") if message.get("role") == "user" else None
    if not (content and is_blocks(content)):
        return None if isinstance(content, str) and _NOT_THE_USERS.match(content) else message
    kept = [block for block in content if not _NOT_THE_USERS.match(str(block.get("text")))]
    return message | {"content": kept} if kept else None
