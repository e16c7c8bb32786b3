"""API-Bank's dialogues: one JSON Lines file for each."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from recov_env._util.columns import Columns
from recov_env._util.files import files_in, read_records
from recov_env.core.plans.task import Effect
from recov_env.core.tools.schemas import ToolSchema
from recov_env.logs.reading.values import parsed
from recov_env.tasks.plans.importers.plans import Import, RecordedCall, Recording, json_schema

_TABLE = "all_apis.csv"
_COLUMNS = Columns({"name": ["类名"], "source": ["api_info"]}, required=[["name"], ["source"]])
_RETELLING = re.compile(r"(-level-\d+)-\d+$")  # Wiki-level-1-2 tells Wiki-level-1-1 again

# Model-labelled from the descriptions, for the tools whose names begin with no known verb.
_READS = """Calculator Dictionary DocumentQA EmergencyKnowledge ImageCaption SpeechRecognition
    SymptomSearch ToolSearcher Translate Wiki"""
_WRITES = "AppointmentRegistration ForgotPassword OpenBankAccount RecordHealthData TimedSwitch"
EFFECTS: dict[str, Effect] = {"PlayMusic": "idempotent"}
EFFECTS.update(dict.fromkeys(_READS.split(), "read"))
EFFECTS.update(dict.fromkeys(_WRITES.split(), "write"))


def import_api_bank(path: Path, into: Import) -> None:
    files = files_in(path, "*.jsonl")
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    places = [
        place / inner / _TABLE for place in (folder, *folder.parents[:2]) for inner in ("", "data")
    ]
    table = next((place for place in places if place.is_file()), None)
    if table is None:
        into.notes.append(f"No {_TABLE} is near {path}, so schemas are inferred from the calls.")
    tools = _described_tools(table, into) if table else {}
    for file in files:
        with into.record(file, "an API-Bank dialogue, with a role on each line"):
            into.add(_recording(file, tools), EFFECTS)


def _recording(file: Path, described: Mapping[str, ToolSchema]) -> Recording:
    lines = [line for _, line in read_records(file)]
    if not lines:
        raise ValueError("it is empty")
    calls = [_call(line) for line in lines if line["role"] == "API"]
    tools = [described[name] for name in dict.fromkeys(c.tool for c in calls) if name in described]
    turns = [line["text"] for line in lines if line["role"] == "User"]
    return Recording(file.stem, turns, calls, tools, family=_RETELLING.sub(r"\1-1", file.stem))


def _call(line: Mapping[str, Any]) -> RecordedCall:
    arguments = {name: parsed(value) for name, value in line["param_dict"].items()}
    failure = line["result"].get("exception")
    result = {"error": failure} if failure else line["result"]["output"]
    return RecordedCall(line["api_name"], arguments, result)


def _described_tools(table: Path, into: Import) -> dict[str, ToolSchema]:
    """The tools that the table describes in Python assignments, less any that cannot be read."""
    tools = {}
    try:
        rows = [row.cells for row in _COLUMNS.rows(table, into.notes.append)]
    except ValueError as error:
        into.notes.append(f"Schemas are inferred from the calls, since {error}")
        return {}
    for name, source in rows:
        with suppress(AttributeError, KeyError, RecursionError, SyntaxError, TypeError, ValueError):
            nodes = [node for node in ast.parse(source).body if isinstance(node, ast.Assign)]
            values = {ast.unparse(node.targets[0]): ast.literal_eval(node.value) for node in nodes}
            schema = json_schema({"type": "object", "properties": dict(values["input_parameters"])})
            tools[name] = ToolSchema(name, values["description"], schema)
    return tools
