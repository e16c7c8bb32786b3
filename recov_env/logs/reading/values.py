"""Values as frameworks wrap them: in other fields, JSON text, content blocks or a traceback."""

import json
import re
from collections.abc import Iterator
from typing import Any

from recov_env._util.literals import value_at
from recov_env.core.tools.schemas import ToolSchema
from recov_env.logs.reading.calls import first_of

_EXIT_CODE = re.compile(r"(?m)^(?:Exit code:?|Process exited with code) (-?\d+)$")
_TIMED_OUT = 124  # the exit code of `timeout`

MOST_DEPTH = 4


def parsed(value: Any) -> Any:
    """The object or array that a string spells in JSON or Python. Anything else stays as it is."""
    text = value.strip() if isinstance(value, str) else ""
    found = value_at(text, 0) if text[:1] in ("{", "[") else None
    return found[0] if found and found[1] == len(text) else value


def decoded(value: Any) -> Any:
    """Like `parsed`, for a field that may have been encoded twice."""
    if isinstance(value, str) and value.startswith('"'):
        found = value_at(f"[{value}]", 0)
        value = found[0][0] if found and len(found[0]) == 1 else value
    return parsed(value)


def is_blocks(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(b, dict) and "type" in b for b in content)


def text_of(content: Any) -> str:
    """A message's content. A tool's own list of records is kept, though each may have a `type`."""
    if is_blocks(content) and any(map(_is_content, content)):
        return "".join(block.get("text") or "" for block in content)
    return content if isinstance(content, str) else "" if content is None else json.dumps(content)


def _is_content(block: dict[str, Any]) -> bool:
    return "text" in block or any(kind in str(block["type"]) for kind in ("image", "audio"))


def exit_code_of(result: Any) -> int | None:
    """A command's exit code as coding agents report it: in a field, or above the output."""
    if isinstance(result, str):
        found = _EXIT_CODE.search(result[:200].partition("\nOutput:")[0])
        return int(found[1]) if found else None
    if not (isinstance(result, dict) and result.keys() & {"output", "stdout", "stderr"}):
        return None
    fields = result["metadata"] if isinstance(result.get("metadata"), dict) else result
    code = first_of(fields, ("exit_code", "exitCode", "returncode"))
    return code if type(code) is int else None


def output_of(result: Any) -> Any:
    return result.get("stderr") or result.get("output") if isinstance(result, dict) else result


def exit_words(code: object, text: object) -> str:
    """A command's failure, as words for the classifier. Its numbers are no gRPC statuses."""
    return "the command timed out" if str(code) == str(_TIMED_OUT) else str(text or "failed")


def schemas_of(entries: Any) -> list[ToolSchema]:
    """The tools of a request, less those that the provider runs itself, which have no name."""
    tools = []
    for entry in map(parsed, parsed(entries) or ()):
        function = entry.get("function") or entry
        if "name" in function or "type" not in function:
            schema = first_of(function, ("parameters", "input_schema", "inputSchema"))
            described = {"description": function.get("description") or "", "parameters": schema}
            tools.append(ToolSchema.from_openai({"name": function["name"], **described}))
    return tools


def dotted(record: dict[str, Any], depth: int = MOST_DEPTH) -> Iterator[tuple[str, Any]]:
    """Each field after its path, such as `response.status`. An object comes before its fields."""
    for key, value in record.items():
        yield key, value
        if depth and isinstance(value, dict):
            yield from ((f"{key}.{path}", inner) for path, inner in dotted(value, depth - 1))


def lists_in(record: dict[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    """The lists of records that an export may have been wrapped around."""
    for path, value in dotted(record, 2):
        if isinstance(value, list) and value:
            is_transcripts = isinstance(value[0], list) and "." not in path
            if isinstance(value[0], dict) or is_transcripts:
                yield path, value
