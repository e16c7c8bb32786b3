"""OpenAI's chat messages, and tau2's, which differ in a few fields."""

from typing import Any

from recov_env.tasks.traces.calls import first_of
from recov_env.tasks.traces.messages.parts import Answered, Asked, Part, Reply, UserTurn
from recov_env.tasks.traces.values import text_of

ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def parts(message: dict[str, Any]) -> list[Part] | None:
    match message.get("role"):
        case "system" | "developer":
            return []
        case "user":  # in tau2 the user may call tools too, and then says nothing
            return [] if message.get("tool_calls") else [UserTurn(text_of(message.get("content")))]
        case "assistant":
            return [reply(message)]
        case "tool" | "function":
            results = message.get("tool_messages") or [message]
            return [_answered(each) for each in results if each.get("requestor") != "user"]
    return None


def reply(message: dict[str, Any]) -> Reply:
    legacy = [message["function_call"]] if message.get("function_call") else []
    return Reply([asked(entry) for entry in message.get("tool_calls") or legacy])


def asked(entry: dict[str, Any]) -> Asked:
    if custom := entry.get("custom"):
        return Asked(entry.get("id"), custom["name"], {"input": custom["input"]})
    function = entry.get("function") or entry
    if isinstance(function, str):  # Inspect's
        function = entry | {"name": function}
    arguments = first_of(function, ("arguments", "args", "parameters"))
    return Asked(entry.get("id"), function["name"], arguments or {})


def _answered(message: dict[str, Any]) -> Answered:
    flags = message.get("error"), message.get("is_error"), message.get("status") == "error"
    content = message.get("content")
    if isinstance(error := message.get("error"), dict):  # Inspect's, beside an empty content
        content = f"{error.get('type')}: {error.get('message')}".removeprefix("unknown: ")
    return Answered(first_of(message, ("tool_call_id", "id")), content, any(flags))
