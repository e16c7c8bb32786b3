"""ToolBench's answer files: one search for a solution in each."""

import re
from pathlib import Path
from typing import Any

from recov_env._util.files import files_in, read_document
from recov_env.core.tools.schemas import ToolSchema
from recov_env.logs.reading.values import parsed
from recov_env.tasks.plans.importers.plans import Import, Recording, json_schema
from recov_env.tasks.plans.importers.transcripts import calls_in

_FINISH = "Finish"
_CUT_OFF = re.compile(r'\{"error": "(?P<error>[^"]*)", "response": "?(?P<response>.*)', re.DOTALL)


def import_toolbench(path: Path, into: Import) -> None:
    for file in files_in(path, "*.json"):
        with into.record(file, "a ToolBench answer, with `answer_generation`"):
            # Queries are numbered within a group, which names the folder.
            name = file.relative_to(path).with_suffix("").as_posix() if path.is_dir() else file.stem
            # Its tools are web APIs named by nouns, and nearly all of them only fetch.
            into.add(_recording(name, read_document(file)), {}, unknown="read")


def _recording(name: str, document: Any) -> Recording:
    answer = document["answer_generation"]
    if not document.get("win", answer.get("valid_data")) or not answer.get("train_messages"):
        raise ValueError("the run is marked as failed")
    calls = [call for call in calls_in(answer["train_messages"][-1]) if call.tool != _FINISH]
    tools = [
        ToolSchema.from_openai(entry) for entry in answer["function"] if entry["name"] != _FINISH
    ]
    return Recording(
        name,
        [answer["query"]],
        [call._replace(result=_unwrapped(call.result)) for call in calls],
        [tool._replace(schema=json_schema(dict(tool.schema))) for tool in tools],
    )


def _unwrapped(result: Any) -> Any:
    """The response inside ToolBench's envelope, which is cut off where it is long."""
    if isinstance(result, str) and (cut := _CUT_OFF.match(result)):
        result = cut.groupdict()
    if isinstance(result, dict) and "response" in result and not result.get("error"):
        return parsed(result["response"])
    return result
