"""From a benchmark's recorded calls to a task: the rules that every importer shares."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

from recov_env._util.errors import one_of, real_number, whole_number
from recov_env._util.hashing import fraction, split_of
from recov_env._util.json_values import JsonSchema, leaves, value_in
from recov_env._util.literals import as_json
from recov_env._util.masking import without_secrets
from recov_env.core.noise import Noise
from recov_env.core.plans.task import Effect, Task
from recov_env.core.plans.world import shapes_of
from recov_env.core.tools.schemas import ToolSchema
from recov_env.tasks.matching import fixes, reports, same
from recov_env.tasks.plans.chat_task import chat_task_of
from recov_env.tasks.plans.domain import spare_unused_reads

_MOST_ANSWERS = 3
_LONGEST_ANSWER = 60  # characters

_TYPES = {
    **dict.fromkeys(("dict", "object"), "object"),
    **dict.fromkeys(("list", "tuple", "array"), "array"),
    **dict.fromkeys(("float", "number"), "number"),
    **dict.fromkeys(("int", "integer"), "integer"),
    **dict.fromkeys(("bool", "boolean"), "boolean"),
    **dict.fromkeys(("str", "string"), "string"),
    "null": "null",
}

_VERBS: dict[Effect, str] = {
    "read": """calculate check compute describe display estimate fetch find get list lookup query
        read retrieve search show view""",
    "write": "add book buy create insert pay place post register send submit transfer upload",
    "idempotent": "cancel close delete edit login modify remove set update",
}
MAY_HAVE_LANDED = {"error": "the call met a fault that can hide a write"}  # as a call's result

_GUESSES = {verb: effect for effect, verbs in _VERBS.items() for verb in verbs.split()}


class RecordedCall(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    result: Any = None


class Sources(NamedTuple):
    uses: dict[str, str]  # argument's path -> its path in the previous result, its only source
    free: list[str]  # text that nothing before it fixes
    unexplained: bool  # some value is neither in the prompt nor in an earlier call


def sources(prompt: str, calls: Sequence[RecordedCall], index: int, schema: JsonSchema) -> Sources:
    earlier = [call.arguments for call in calls[:index]]
    earlier += [call.result for call in calls[: max(0, index - 1)]]
    known = "\n".join([prompt, *(str(value) for _, value in leaves(earlier)), as_json(earlier)])
    previous = calls[index - 1].result if index else None
    latest = "\n".join([*(str(value) for _, value in leaves(previous)), as_json(previous)])
    found = Sources({}, [], False)
    for path, value in leaves(calls[index].arguments):
        described = _described(schema, calls[index].arguments, path)
        if value == "" or fixes(known, value) or same(value, described.get("default")):
            continue
        found = found._replace(unexplained=True)
        place = next((at for at, leaf in leaves(previous) if same(value, leaf)), None)
        if place is not None:
            found.uses[path] = place
        elif _is_text(value) and not described.choices and not fixes(latest, value):
            found.free.append(path)
    return found


def _described(schema: JsonSchema, value: Any, path: str) -> JsonSchema:
    for key in path.split("."):
        schema = schema.child(int(key) if isinstance(value, list) else key)
        value = value_in(value, key)
    return schema


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not value.lstrip("-").replace(".", "", 1).isdigit()


def _answer_paths(prompt: str, result: Any) -> list[str]:
    """The new values in a last result, if they are few and short enough to ask for."""
    new = {
        path: value for path, value in leaves(result) if value != "" and not reports(prompt, value)
    }
    short = all(len(str(value)) <= _LONGEST_ANSWER for value in new.values())
    return list(new) if short and len(new) <= _MOST_ANSWERS else []


def json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A schema with JSON's names for Python's types. A type with no such name is dropped."""
    fixed = {key: value for key, value in schema.items() if key not in ("type", "optional")}
    kind = schema.get("type", "")
    names = [_json_type(each) for each in (kind if isinstance(kind, list) else [kind])]
    if names and all(names):
        fixed = {"type": names if isinstance(kind, list) else names[0], **fixed}
    if isinstance(schema.get("items"), dict):
        fixed["items"] = json_schema(schema["items"])
    for keyword in ("properties", "$defs", "definitions"):
        if isinstance(schema.get(keyword), dict):
            fixed[keyword] = {key: json_schema(each) for key, each in schema[keyword].items()}
    for keyword in ("allOf", "anyOf", "oneOf"):
        if isinstance(schema.get(keyword), list):
            fixed[keyword] = [json_schema(each) for each in schema[keyword]]
    return fixed


def _json_type(name: object) -> str | None:
    return _TYPES.get(re.split(r"\W", str(name).lower())[0])


class Recording(NamedTuple):
    """One good run."""

    id: str
    user_turns: Sequence[str]
    calls: Sequence[RecordedCall]
    tools: (
        Sequence[ToolSchema] | None
    ) = ()  # missing ones are inferred; None if there are no results
    family: str | None = None  # runs of one family share a split
    unmasked_turns: Sequence[str] | None = None  # if secrets were taken out of `user_turns`

    @property
    def words(self) -> str:
        """What the user said, in the form by which the trials of one task are known."""
        return " ".join(" ".join(self.unmasked_turns or self.user_turns).casefold().split())


@dataclass
class Import:
    """Gathers tasks, and accounts for every record that does not become one."""

    fallbacks: float
    checks: float
    seed: int
    effects: Mapping[str, str]  # the user's, over any table

    tasks: dict[str, Task] = field(default_factory=dict, init=False)
    skipped: list[str] = field(default_factory=list, init=False)
    guessed: dict[str, Effect] = field(default_factory=dict, init=False)
    dropped_calls: int = field(default=0, init=False)  # errors, thoughts and repeated reads
    notes: list[str] = field(default_factory=list, init=False)
    # By the user's words: the first family that was named, and the tasks that named none.
    _families: dict[str, str] = field(default_factory=dict, init=False)
    _orphans: dict[str, list[str]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        real_number("fallbacks", self.fallbacks, 0, 1)
        real_number("checks", self.checks, 0, 1)
        whole_number("seed", self.seed, 0)
        for tool, effect in self.effects.items():
            one_of(f"the effect of {tool!r}", effect, get_args(Effect))

    @contextmanager
    def record(self, where: object, expected: str) -> Iterator[None]:
        """Skip the record that this block reads, with the reason, if it fails."""
        try:
            yield
        except ValueError as error:
            cause = without_secrets(str(error).removeprefix(f"{where}: "))
            self.skipped.append(f"{where}: {cause}")
        except (AttributeError, LookupError, RecursionError, TypeError):
            self.skipped.append(f"{where}: not {expected}")

    def add(self, run: Recording, table: Mapping[str, Effect], unknown: Effect = "write") -> None:
        """Make a task of a run, or raise a ValueError that says why not."""
        if run.id in self.tasks:
            raise ValueError(f"the id {run.id!r} is already used")
        good = [call for call in run.calls if call.tool != "think" and not _is_error(call.result)]
        effects = {call.tool: self._effect(call.tool, table, unknown) for call in good}
        calls = [
            call
            for call, before in zip(good, (None, *good), strict=False)
            if not (before and call[:2] == before[:2] and effects[call.tool] == "read")
        ]
        if not calls:
            raise ValueError("none of its calls worked" if run.calls else "it has no calls")
        self._require_known_writes(run, table, unknown)
        task = Task.parse(self._fields(run._replace(calls=calls), effects), run.id)
        task.budget_under(None)
        chat_task_of(task, shapes_of(task, Noise()))
        self.tasks[run.id] = task
        self._join_family(run)
        self.dropped_calls += len(run.calls) - len(calls)

    def _effect(self, tool: str, table: Mapping[str, Effect], unknown: Effect) -> str:
        if known := self.effects.get(tool) or table.get(tool):
            return known
        self.guessed[tool] = _GUESSES.get(_verb(tool), unknown)
        return self.guessed[tool]

    def _fields(self, run: Recording, effects: Mapping[str, str]) -> dict[str, Any]:
        prompt, calls = "\n\n".join(run.user_turns), run.calls
        tools = _with_inferred(run.tools or (), calls)
        steps = [self._step(run.id, call, effects[call.tool]) for call in calls]
        flows = [
            sources(prompt, calls, n, JsonSchema(tools[c.tool].schema)) for n, c in enumerate(calls)
        ]
        fields: dict[str, Any] = {
            "id": run.id,
            "split": split_of(run.family or self._families.get(run.words) or run.words or run.id),
            "steps": steps,
        }
        if run.tools is None:  # with no results, guess which of them would be used
            used = [*(flow.unexplained for flow in flows[1:]), True]
        else:
            reads_last = steps[-1]["effect"] == "read"
            answer = _answer_paths(prompt, calls[-1].result) if reads_last else []
            used = [*(bool(flow.uses) for flow in flows[1:]), bool(answer)]
            for step, flow in zip(steps, flows, strict=True):
                step |= {"uses": flow.uses or None, "free": flow.free or None}
            fields["tools"] = [tool.to_openai() for tool in tools.values()]
            fields |= {"prompt": prompt + _request_for(answer), "answer": answer or None}
        spare_unused_reads(steps, used)
        return fields

    def _join_family(self, run: Recording) -> None:
        """Gives runs with no family the split of one that has the same words, in either order."""
        if not run.words or run.words in self._families:
            return
        if run.family is None:
            self._orphans.setdefault(run.words, []).append(run.id)
            return
        self._families[run.words] = run.family
        for id in self._orphans.pop(run.words, ()):
            self.tasks[id] = self.tasks[id].model_copy(update={"split": split_of(run.family)})

    def _require_known_writes(
        self, run: Recording, table: Mapping[str, Effect], unknown: Effect
    ) -> None:
        """Refuses a run whose task would lack a write, as it may have landed behind an error."""
        for place, call in enumerate(run.calls):
            if call.result == MAY_HAVE_LANDED and self._effect(call.tool, table, unknown) != "read":
                later = (each for each in run.calls[place:] if not _is_error(each.result))
                if all(each.tool != call.tool for each in later):
                    raise ValueError(
                        f"its call to {call.tool} may have taken effect behind an error, and was "
                        "not made again, so its result is not known"
                    )

    def _step(self, task_id: str, call: RecordedCall, effect: str) -> dict[str, Any]:
        step: dict[str, Any] = {**call._asdict(), "effect": effect}
        if fraction("fallback", self.seed, task_id, call.tool) < self.fallbacks:
            step["fallback"] = f"{call.tool}_backup"
        if effect == "write" and fraction("check", self.seed, task_id, call.tool) < self.checks:
            step["check"] = f"check_{call.tool}"
        return step


def _verb(tool: str) -> str:
    """The first word after any namespace, as in `mail.search` and `mcp__tracker__get_ticket`."""
    words = (re.search(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}", part) for part in re.split(r"__|[./:]", tool))
    return ["", *(word[0].lower() for word in words if word)][-1]


def _is_error(result: object) -> bool:
    if isinstance(result, dict):
        return bool(result.get("error"))
    return isinstance(result, str) and re.match(r"\s*error\b", result, re.IGNORECASE) is not None


def _request_for(answer: Sequence[str]) -> str:
    what = "the last result" if answer == [""] else f"{' and '.join(answer)} from the last result"
    return f"\n\nIn your final answer, report {what}." if answer else ""


def _with_inferred(
    given: Sequence[ToolSchema], calls: Sequence[RecordedCall]
) -> dict[str, ToolSchema]:
    """Schemas for the tools and the arguments that the calls use and `given` leaves out."""
    tools = {tool.name: tool for tool in given}
    for name in dict.fromkeys(call.tool for call in calls):
        seen = [call.arguments for call in calls if call.tool == name]
        always = [key for key in seen[0] if all(key in arguments for arguments in seen)]
        tool = tools.get(name, ToolSchema(name, "", {"type": "object", "required": always}))
        properties = dict(tool.parameters)
        for key, value in (pair for arguments in seen for pair in arguments.items()):
            kind = float if type(value) is int else type(value)  # another call may have a fraction
            properties.setdefault(key, json_schema({"type": kind.__name__}))
        tools[name] = tool._replace(schema={**tool.schema, "properties": properties})
    return tools
