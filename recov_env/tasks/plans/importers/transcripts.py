"""An agent's own transcripts and traces, and ToolBench's answer files, which hold transcripts."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recov_env._util.files import files_in, read_document
from recov_env._util.masking import secrets_in
from recov_env.core.classifier import Classifier
from recov_env.core.classifier.cues import plain_words
from recov_env.core.classifier.statuses import quoted_status
from recov_env.core.fault_kinds import Event
from recov_env.core.tools.schemas import CONTROL_ACTIONS, ToolSchema
from recov_env.logs.reading.calls import LoggedCall, LoggedRun
from recov_env.logs.reading.reader import EXPECTED, read_runs
from recov_env.logs.reading.transcripts import paired, parts_of
from recov_env.logs.reading.values import parsed
from recov_env.tasks.plans.importers.plans import (
    MAY_HAVE_LANDED,
    Import,
    RecordedCall,
    Recording,
    json_schema,
)

FILES = "*.json", "*.jsonl", "*.eval", "*.parquet"

_SHORTEST_SECRET = 4  # characters; a shorter one could not be told from other text
_MASKED = "Secrets were replaced by stand-ins, such as secret-1. Read the file before you share it."
_ANSWERS = {*CONTROL_ACTIONS, "final_answer", "final_result"}
_NO_CONTENT = (
    "Some traces do not record the prompt or the arguments, so chat gives their tasks generated "
    "tools. For the real ones, have the tracer capture content."
)

_FINISH = "Finish"
_CUT_OFF = re.compile(r'\{"error": "(?P<error>[^"]*)", "response": "?(?P<response>.*)', re.DOTALL)


def import_transcripts(path: Path, into: Import) -> None:
    for where, read in read_runs(files_in(path, *FILES), into.skipped.append):
        with into.record(where, EXPECTED):
            recording = _masked(plain := _recording(read()))
            into.add(recording, {})
            if recording is not plain and _MASKED not in into.notes:
                into.notes.append(_MASKED)
            if recording.tools is None and _NO_CONTENT not in into.notes:
                into.notes.append(_NO_CONTENT)


def _recording(run: LoggedRun) -> Recording:
    if run.is_sub_agents:
        raise ValueError("it is a sub-agent's work, which is one step of its parent's task")
    if run.failure:
        raise ValueError(f"the run is marked as failed: {run.failure}")
    has_content = run.user_turns is not None and all(
        call.arguments is not None or call.has_failed for call in run.calls
    )
    tools = run.tools if has_content else None
    return Recording(str(run.id), run.user_turns or (), _calls(run.calls), tools, run.family)


def _masked(recording: Recording) -> Recording:
    """The recording with one stand-in for each secret, so a result still feeds a later call."""
    texts = [*recording.user_turns, *([call.arguments, call.result] for call in recording.calls)]
    found = dict.fromkeys(each for each in secrets_in(texts) if len(each) >= _SHORTEST_SECRET)
    if not found:
        return recording
    stand_ins = {secret: f"secret-{number}" for number, secret in enumerate(found, 1)}
    any_of = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
    secret = re.compile(f"(?:(?<![A-Za-z0-9])|(?<= -p))(?:{any_of})(?![A-Za-z0-9])")

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: masked(part) for name, part in value.items()}
        if isinstance(value, list):
            return list(map(masked, value))
        return (
            secret.sub(lambda each: stand_ins[each[0]], value) if isinstance(value, str) else value
        )

    calls = [RecordedCall(c.tool, masked(c.arguments), masked(c.result)) for c in recording.calls]
    turns = recording.user_turns
    return recording._replace(user_turns=masked(list(turns)), calls=calls, unmasked_turns=turns)


def _calls_in(messages: Sequence[Mapping[str, Any]]) -> list[RecordedCall]:
    return _calls(paired(list(parts_of(messages))))


def _calls(calls: Sequence[LoggedCall]) -> list[RecordedCall]:
    """The logged calls as recorded ones. A call that is no step gets an error as its result."""
    last_answered = max((n for n, call in enumerate(calls) if call.is_answered), default=-1)
    found: list[RecordedCall] = []
    for number, call in enumerate(calls):
        arguments = {} if call.arguments is None else call.arguments
        if not isinstance(arguments, dict):
            found.append(RecordedCall(call.tool, {}, {"error": "its arguments cannot be read"}))
        elif call.has_failed:
            result = MAY_HAVE_LANDED if _may_have_landed(call) else {"error": "the call failed"}
            found.append(RecordedCall(call.tool, arguments, result))
        elif call.is_answered or (number > last_answered and _is_new(call, calls[:number])):
            found.append(RecordedCall(call.tool, arguments, call.result))
        else:
            found.append(RecordedCall(call.tool, arguments, {"error": "the call has no result"}))
    return found


def _may_have_landed(call: LoggedCall) -> bool:
    if (outcome := call.outcome()) is None:
        return False
    fault = outcome.diagnosis(Classifier())
    if fault is None or not fault.may_have_landed:
        return False
    # With no status, "the flight is not available" and the like are the tool's own refusals.
    has_status = outcome.status.isdigit() or bool(quoted_status(plain_words(outcome.text)))
    return fault.event in (Event.TIMEOUT, Event.GLITCH) or (
        fault.event is Event.OUTAGE and has_status
    )


def _is_new(call: LoggedCall, earlier: Sequence[LoggedCall]) -> bool:
    """Whether an unanswered call is a step of its own, and not a repeat or the final answer."""
    made = [(each.tool, each.arguments) for each in earlier if not each.has_failed]
    return call.tool.lower() not in _ANSWERS and (call.tool, call.arguments) not in made


def import_toolbench(path: Path, into: Import) -> None:
    for file in files_in(path, "*.json"):
        with into.record(file, "a ToolBench answer, with `answer_generation`"):
            # Queries are numbered within a group, which names the folder.
            name = file.relative_to(path).with_suffix("").as_posix() if path.is_dir() else file.stem
            # Its tools are web APIs named by nouns, and nearly all of them only fetch.
            into.add(_toolbench_recording(name, read_document(file)), {}, unknown="read")


def _toolbench_recording(name: str, document: Any) -> Recording:
    answer = document["answer_generation"]
    if not document.get("win", answer.get("valid_data")) or not answer.get("train_messages"):
        raise ValueError("the run is marked as failed")
    calls = [call for call in _calls_in(answer["train_messages"][-1]) if call.tool != _FINISH]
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
