"""Session logs, with a message on each line, as coding agents write them.

Codex's events say what really ran and how it ended. Its model's own items do not: a call may be a
script that makes several, and a result has no flag.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from recov_env.logs.reading import transcripts
from recov_env.logs.reading.calls import first_of
from recov_env.logs.reading.transcripts import MOMENT, SURE
from recov_env.logs.reading.values import exit_words, is_blocks, parsed, text_of

_Event = dict[str, Any]

_TOOLS = {"commandexecution": "exec_command", "filechange": "apply_patch", "mcptoolcall": None}
_REFUSALS = ("Script failed", "apply_patch verification failed", "unable to locate image")

_IDS = ("sessionId", "session_id", "conversation_id", "thread_id")
# Each release of these programs adds kinds of lines, so bookkeeping is known by its fields.
_OF_BOOKKEEPING = {*_IDS, "payload", "item", "leafUuid", "messageId"}
# What those programs say in the user's place.
_NOT_THE_USERS = re.compile(
    r"\s*(<(environment_context|user_instructions|(local-)?command-\w+|system-reminder"
    r"|task-notification)>|# AGENTS\.md instr)"
)


def _finished_call(line: _Event) -> _Event | None:
    """The call whose end a line reports, in a session's file or from `codex exec --json`."""
    match line.get("payload", line):
        case {"type": "item_completed" | "item.completed", "item": {"type": str(kind)} as item}:
            return dict(item) if _plain(kind) in _TOOLS else None
    return None


def _messages_of(lines: Sequence[_Event]) -> Iterator[_Event]:
    """The messages of a Codex session, from the model's items and the ends of calls."""
    ends = {item.get("id"): item for item in map(_finished_call, lines) if item}
    asked = {line["payload"].get("call_id") for line in lines if "payload" in line} - {None}
    passed_over = set(_without_work_of_their_own(lines, asked)) if ends else set()
    for line in lines:
        moment = {MOMENT: line.get("timestamp")}
        if item := _finished_call(line):
            if item.get("id") not in asked:
                yield from (_asked(item) | moment, _answered(item) | moment)
        elif (call_id := (message := line["payload"]).get("call_id")) in passed_over:
            continue
        elif "output" in message and call_id in ends:
            yield _answered(ends[call_id]) | moment
        elif "output" in message and text_of(message["output"]).startswith(_REFUSALS):
            yield message | moment | {"status": "failed"}
        else:
            yield message | moment


def _without_work_of_their_own(lines: Sequence[_Event], asked: set[Any]) -> Iterator[Any]:
    """The ids of scripts whose calls are reported, and of calls that only wait for a command."""
    script = None
    for line in lines:
        match _finished_call(line), line.get("payload"):
            case {"id": own}, _ if script and own not in asked:
                yield script
            case None, {"type": "custom_tool_call", "name": "exec", "call_id": call_id}:
                script = call_id
            case None, {"name": "write_stdin", "call_id": call_id, "arguments": arguments}:
                if not parsed(arguments).get("chars"):
                    yield call_id


def _plain(kind: str) -> str:
    return kind.replace("_", "").lower()


def _asked(item: _Event) -> _Event:
    command = item.get("command")
    if isinstance(command, list):
        command = command[-1] if command[1:2] in (["-lc"], ["-c"]) else " ".join(command)
    others = {"cmd": command} if command else {"changes": item.get("changes")}
    name = _TOOLS[_plain(item["type"])] or item["tool"]
    arguments = item.get("arguments") if "tool" in item else others
    return {
        "type": "function_call",
        "call_id": item.get("id"),
        "name": name,
        "arguments": arguments,
    }


def _answered(item: _Event) -> _Event:
    result, error = item.get("result") or {}, item.get("error") or {}
    output = error.get("message") or result.get("content")
    output = output or item.get("aggregated_output") or item.get("stderr") or item.get("stdout")
    if code := item.get("exit_code"):
        output = exit_words(code, output)
    status = "completed" if item.get("status") == "completed" else "failed"
    answer = {"call_id": item.get("id"), "output": output or "", "status": status}
    return {"type": "function_call_output", **answer, SURE: "exit_code" in item}


def message_on(line: Any) -> Any:
    """The message on a line: the line itself, or what it holds under a key beside its time."""
    if not isinstance(line, dict):
        return None
    kind = line.get("type")
    item = line.get("payload") if kind == "response_item" else line.get("message")
    is_a_copy = "sessionId" in line and kind not in (None, "user", "assistant", "message")
    found = next(filter(transcripts.is_message, (line, None if is_a_copy else item)), None)
    return found or _finished_call(line)


class Sessions:
    """Gathers lines into a transcript for each session, and one for each of its sub-agents."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, str], list[Any]] = {}
        self._latest = ""  # Codex names a session once, on its first line

    def take(self, line: Any) -> bool:
        """Takes in a line, and tells whether it belongs to a session."""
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
            is_codex = all(e.get("type") == "response_item" or _finished_call(e) for e in lines)
            messages = _messages_of(lines) if is_codex else map(_message, lines)
            own = list(filter(None, map(_without_the_programs_words, messages)))
            yield {"id": session, "messages": own, transcripts.SUB_AGENT: agent}


def _message(line: dict[str, Any]) -> dict[str, Any]:
    message: dict[str, Any] = message_on(line)
    if message is line:
        return line
    # A command's exit code sets its flag, whatever it has printed.
    ran = first_of(line, ("toolUseResult", "tool_use_result"))
    is_sure = isinstance(ran, dict) and "stdout" in ran
    return {**message, transcripts.MOMENT: line.get("timestamp"), transcripts.SURE: is_sure}


def _without_the_programs_words(message: dict[str, Any]) -> dict[str, Any] | None:
    content = message.get("content") if message.get("role") == "user" else None
    if not (content and is_blocks(content)):
        return None if isinstance(content, str) and _NOT_THE_USERS.match(content) else message
    kept = [block for block in content if not _NOT_THE_USERS.match(str(block.get("text")))]
    return message | {"content": kept} if kept else None
