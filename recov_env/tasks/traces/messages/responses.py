"""The items of OpenAI's Responses API and Agents SDK. Their messages read as chat messages."""

from typing import Any

from recov_env.tasks.traces.messages.parts import Answered, Asked, Part


def parts(item: dict[str, Any]) -> list[Part] | None:
    call_id = item.get("call_id")
    match item:
        case {"role": str()}:
            return None
        case {"type": "function_call", "name": name}:
            return [Asked(call_id, name, item.get("arguments") or {})]
        case {"type": "local_shell_call", "action": action}:
            return [Asked(call_id, "shell", action)]
        case {"type": "custom_tool_call", "name": name, "input": text}:
            return [Asked(call_id, name, {"input": text})]
        case {"type": "function_call_output" | "custom_tool_call_output", "output": output}:
            return [Answered(call_id, output, item.get("status") in ("incomplete", "failed"))]
        case {"type": "mcp_call", "name": name, "id": call_id}:
            error = item.get("error")
            result = Answered(call_id, error or item.get("output"), bool(error))
            return [Asked(call_id, name, item.get("arguments") or {}), result]
        case {
            "type": "reasoning"
            | "ghost_snapshot"
            | "item_reference"
            | "compaction"
            | "mcp_list_tools"
        }:
            return []
        case {"type": "mcp_approval_request" | "mcp_approval_response"}:
            return []
        case {"type": "web_search_call" | "file_search_call" | "code_interpreter_call"}:
            return []  # the provider runs these itself
    return None
