"""Codex's sessions, whose events say what really ran and how it ended.

The model's own items do not: a call may be a script that makes several, and a result has no flag.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from recov_env.tasks.traces.messages.transcript import MOMENT, SURE
from recov_env.tasks.traces.values import exit_words, parsed, text_of

Json = dict[str, Any]

_TOOLS = {"commandexecution": "exec_command", "filechange": "apply_patch", "mcptoolcall": None}
_REFUSALS = ("Script failed", "apply_patch verification failed", "unable to locate image")


def finished_call(line: Json) -> Json | None:
    """The call whose end a line reports, in a session's file or from `codex exec --json`."""
    match line.get("payload", line):
        case {"type": "item_completed" | "item.completed", "item": {"type": str(kind)} as item}:
            return dict(item) if _plain(kind) in _TOOLS else None
    return None


def messages_of(lines: Sequence[Json]) -> Iterator[Json]:
    """From the lines that hold the model's items, or the ends of calls."""
    ends = {item.get("id"): item for item in map(finished_call, lines) if item}
    asked = {line["payload"].get("call_id") for line in lines if "payload" in line} - {None}
    passed_over = set(_without_work_of_their_own(lines, asked)) if ends else set()
    for line in lines:
        moment = {MOMENT: line.get("timestamp")}
        if item := finished_call(line):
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


def _without_work_of_their_own(lines: Sequence[Json], asked: set[Any]) -> Iterator[Any]:
    """The ids of scripts whose calls are reported, and of calls that only wait for a command."""
    script = None
    for line in lines:
        match finished_call(line), line.get("payload"):
            case {"id": own}, _ if script and own not in asked:
                yield script
            case None, {"type": "custom_tool_call", "name": "exec", "call_id": call_id}:
                script = call_id
            case None, {"name": "write_stdin", "call_id": call_id, "arguments": arguments}:
                if not parsed(arguments).get("chars"):
                    yield call_id


def _plain(kind: str) -> str:
    return kind.replace("_", "").lower()


def _asked(item: Json) -> Json:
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


def _answered(item: Json) -> Json:
    result, error = item.get("result") or {}, item.get("error") or {}
    output = error.get("message") or result.get("content")
    output = output or item.get("aggregated_output") or item.get("stderr") or item.get("stdout")
    if code := item.get("exit_code"):
        output = exit_words(code, output)
    status = "completed" if item.get("status") == "completed" else "failed"
    answer = {"call_id": item.get("id"), "output": output or "", "status": status}
    return {"type": "function_call_output", **answer, SURE: "exit_code" in item}
