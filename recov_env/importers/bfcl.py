"""The multi-turn tasks of the Berkeley Function Calling Leaderboard."""

import ast
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recov_env.errors import brief
from recov_env.files import read_records
from recov_env.importers.bfcl_effects import EFFECTS
from recov_env.importers.plans import Call, Import

_ANSWERS, _DOCS = "possible_answer", "multi_turn_func_doc"


def import_bfcl(path: Path, into: Import) -> None:
    """`path` is BFCL's data folder, or one of the multi-turn question files in it."""
    files = sorted(path.glob("*multi_turn*.json")) if path.is_dir() else [path]
    if not files or not path.exists():
        raise ValueError(f"{path} must be BFCL's data folder, with its *multi_turn*.json files")
    parameters = _parameter_names(files[0].parent / _DOCS)
    for file in files:
        answers = {
            answer["id"]: answer.get("ground_truth")
            for _, answer in read_records(file.parent / _ANSWERS / file.name)
            if _has_id(answer)
        }
        for where, record in read_records(file):
            try:
                into.add(record["id"], _calls(record, answers, parameters), EFFECTS)
            except ValueError as error:
                into.skip(where, error)
            except (AttributeError, KeyError, TypeError):
                into.skip(where, "not a multi-turn task, with an id, questions and reference calls")


def _has_id(record: object) -> bool:
    return isinstance(record, dict) and isinstance(record.get("id"), str)


def _parameter_names(folder: Path) -> dict[str, list[str]]:
    names = {}
    for file in sorted(folder.glob("*.json")):
        for where, doc in read_records(file):
            try:
                names[doc["name"]] = list(doc["parameters"]["properties"])
            except (KeyError, TypeError):
                raise ValueError(f"{where}: not a tool with a name and parameters") from None
    return names


def _calls(
    record: Mapping[str, Any], answers: Mapping[str, Any], parameters: Mapping[str, Sequence[str]]
) -> list[Call]:
    if record["id"] not in answers:
        raise ValueError(f"{_ANSWERS} has no reference calls for {brief(record['id'])}")
    turns, replies = record["question"], answers[record["id"]]
    if len(turns) != len(replies):
        raise ValueError(f"it has {len(turns)} user turns, but reference calls for {len(replies)}")
    calls, asked = [], ""
    for turn, reply in zip(turns, replies, strict=True):
        asked += "".join(f"{message['content']}\n" for message in turn)
        calls += [Call(*parse_call(text, parameters), asked) for text in reply]
    return calls


def parse_call(text: str, parameters: Mapping[str, Sequence[str]]) -> tuple[str, dict[str, Any]]:
    """A Python call with literal arguments, as a tool's name and its arguments by name."""
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError
        positional = [ast.literal_eval(node) for node in call.args]
        named = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        positional, named = json.loads(json.dumps([positional, named], allow_nan=False))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"{brief(text)} is not a call with literal arguments") from None
    names = parameters.get(call.func.id, ())
    if len(positional) > len(names):
        raise ValueError(f"{_DOCS} does not name the positional arguments of {brief(text)}")
    return call.func.id, dict(zip(names, positional, strict=False)) | named
