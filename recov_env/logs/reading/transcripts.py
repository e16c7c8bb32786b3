"""From messages in any format to a run, with each call beside its result."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from recov_env._util.errors import brief, one_of
from recov_env.logs.reading.calls import LoggedCall, LoggedRun, first_of
from recov_env.logs.reading.messages import (
    ROLES,
    At,
    CallPart,
    Part,
    ReplyPart,
    ResultPart,
    UserTurn,
    from_anthropic,
    from_langchain,
    from_openai_chat,
    from_parts,
    from_responses,
    from_sharegpt,
)
from recov_env.logs.reading.values import (
    decoded,
    exit_code_of,
    exit_words,
    output_of,
    parsed,
    schemas_of,
    text_of,
)
from recov_env.logs.reading.verdicts import failure_of

_FORMATS = (
    from_parts,
    from_anthropic,
    from_responses,
    from_langchain,
    from_sharegpt,
    from_openai_chat,
)
_USUAL_KEYS = ("messages", "traj", "conversation", "conversations", "trajectory", "history")
_CONTENT = {"content", "tool_calls", "function_call", "tool_messages", "parts"}

# The keys that a session log adds.
MOMENT, SUB_AGENT, SURE = "recov:moment", "recov:sub-agent", "recov:sure"


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if "role" in value:
        return not _CONTENT.isdisjoint(value)
    try:
        return any(each(value) is not None for each in _FORMATS)
    except (AttributeError, LookupError, TypeError):
        return True  # a broken one, which is reported with its transcript


def is_messages(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value[:2]))


def messages_in(record: dict[str, Any]) -> list[Any] | None:
    """A record's messages: under a usual key, as `input` and `output`, or as its only such list."""
    for key in _USUAL_KEYS:
        if is_messages(messages := parsed(record.get(key))):
            return list(messages)
    given, output = record.get("input"), record.get("output")
    if is_messages(output) and (isinstance(given, str) or is_messages(given)):
        asked = [{"role": "user", "content": given}] if isinstance(given, str) else given
        return [*(asked or ()), *(output or ())]
    lists = [value for value in record.values() if is_messages(value)]
    return lists[0] if len(lists) == 1 else None


def holder_of(record: dict[str, Any]) -> dict[str, Any] | None:
    """The object with the messages: the record, or one in it such as a logged `request`."""
    inner = (value for value in record.values() if isinstance(value, dict))
    return next((each for each in (record, *inner) if messages_in(each) is not None), None)


def run_of(record: dict[str, Any]) -> LoggedRun:
    holder = holder_of(record) or {}
    parts = list(parts_of(messages_in(holder) or ()))
    holders = (each for each in (record, record.get("metadata")) if isinstance(each, dict))
    family = next((f"task-{e['task_id']}" for e in holders if e.get("task_id") is not None), None)
    trial = f"{family}-trial-{record['trial']}" if family and "trial" in record else None
    name = record.get("id") or trial
    turns = [part.text for part in parts if isinstance(part, UserTurn)]
    if "epoch" in record and record.get("id") is not None:  # one of Inspect's samples
        parts += _crashes(record)
        family, name = f"sample-{record['id']}", f"sample-{record['id']}-epoch-{record['epoch']}"
    return LoggedRun(
        None if name is None else str(name),
        turns if turns or SUB_AGENT not in record else None,  # a program's output has no prompt
        paired(parts),
        schemas_of(holder.get("tools") or holder.get("functions")),
        family,
        failure_of(record),
        bool(record.get(SUB_AGENT)),
    )


def _crashes(sample: dict[str, Any]) -> Iterator[Part]:
    """Failed results for the calls whose exception ended an Inspect sample, and so have none."""
    for event in sample.get("events") or () if sample.get("error") else ():
        if event.get("event") == "tool" and event.get("failed"):
            yield ResultPart(event.get("id"), sample["error"].get("message"), failed=True)


def parts_of(messages: Iterable[Any]) -> Iterator[Part]:
    for message in messages:
        found = next((p for each in _FORMATS if (p := each(message)) is not None), None)
        if found is None:
            if "role" in message:
                one_of("a message's role", message["role"], ROLES)
            kind = first_of(message, ("type", "from")) or ", ".join(message)
            raise ValueError(f"a message is of an unknown kind: {brief(kind)}")
        if MOMENT in message:
            yield At(message[MOMENT])
        is_sure = bool(message.get(SURE))
        yield from (p._replace(is_sure=is_sure) if isinstance(p, ResultPart) else p for p in found)


def paired(parts: Sequence[Part]) -> list[LoggedCall]:
    """The calls, each with its result: by id, the latest calls first, or else in order."""
    calls: list[LoggedCall] = []
    latest: list[tuple[object, LoggedCall]] = []
    earlier: dict[object, LoggedCall] = {}
    results, moments = 0, [part.moment for part in parts if isinstance(part, At)]
    is_timed, now = bool(moments) and all(moments), None
    for part in parts:
        now = part.moment if isinstance(part, At) else now
        if isinstance(part, ReplyPart):
            earlier.update((str(name), call) for name, call in latest if name is not None)
            latest = []
        if isinstance(part, ReplyPart | CallPart):
            for name, tool, arguments in part.calls if isinstance(part, ReplyPart) else [part]:
                calls.append(LoggedCall(tool, decoded(arguments), is_answered=False))
                calls[-1].start, calls[-1].is_timed = now if is_timed else results, is_timed
                latest.append((name, calls[-1]))
        elif isinstance(part, ResultPart):
            names = [name for name, _ in latest]
            if part.id not in names and str(part.id) in earlier:
                call = earlier.pop(str(part.id))
            elif latest:
                _, call = latest.pop(names.index(part.id) if part.id in names else 0)
            else:
                continue
            results += 1
            call.result, call.failed = parsed(text_of(part.content)), part.failed
            call.is_flag_sure = part.is_sure
            call.is_answered, call.end = True, now if is_timed else results
            if code := exit_code_of(call.result):
                call.failed, call.error = True, exit_words(code, output_of(call.result))
    return calls
