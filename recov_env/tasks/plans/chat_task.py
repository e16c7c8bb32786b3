"""A task in the form that chat needs: its prompt, its tools, and each step's true values."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from recov_env._util.hashing import fraction
from recov_env._util.json_values import value_in, with_value
from recov_env._util.literals import as_json, is_shallow
from recov_env.core.plans.task import Step, Task
from recov_env.core.plans.world import Shape
from recov_env.core.tools.schemas import CONTROL_ACTIONS, IDLE, ToolSchema
from recov_env.tasks.matching import FreeText, same

_DEEPEST = 97  # levels in arguments or a result: what the 100 of a task file leave
_REFERENCE = "ref"
_GENERATED = {
    "read": "Reads the next ref.",
    "write": "A write that must happen exactly once. Returns the next ref.",
    "idempotent": "A write that is safe to repeat. Returns the next ref.",
}


class Values(NamedTuple):
    """What passes through one step."""

    arguments: Mapping[str, Any]
    result: Any
    uses: Mapping[str, str]  # argument -> its path in the previous step's result


class ChatTask(NamedTuple):
    task: Task
    tools: Mapping[str, ToolSchema]
    prompt: str
    values: tuple[Values, ...]
    answer: tuple[str, ...]  # paths in the last step's result

    @property
    def is_generated(self) -> bool:
        return self.task.tools is None

    def used_paths(self, index: int) -> list[str]:
        """The parts of a step's result that the next step, or else the answer, depends on."""
        if index + 1 == len(self.values):
            return list(self.answer)
        return list(self.values[index + 1].uses.values())

    def for_episode(self, key: int) -> "ChatTask":
        """The task with new values for its generated tools, so that none can be remembered."""
        if not self.is_generated:
            return self
        refs = [{_REFERENCE: reference(n, key)} for n in range(len(self.values) + 1)]
        values = tuple(
            Values(refs[n], refs[n + 1], each.uses) for n, each in enumerate(self.values)
        )
        prompt = f'{self.prompt} Start with {_REFERENCE} "{refs[0][_REFERENCE]}".'
        return self._replace(prompt=prompt, values=values)


def reference(index: int, *key: object) -> str:
    return f"R{int(fraction('ref', index, *key) * 1e5):05}-{index}"


def chat_task_of(task: Task, shapes: Sequence[Shape]) -> ChatTask:
    try:
        chat_task = _generated(task) if task.tools is None else _given(task, task.tools)
        _check(chat_task, shapes)
    except ValueError as error:
        raise ValueError(f"task {task.id!r} cannot run in chat: {error}") from None
    return chat_task


def _generated(task: Task) -> ChatTask:
    tools = {
        step.tool: ToolSchema.taking(
            step.tool, _GENERATED[step.effect], _REFERENCE, ref="The latest ref."
        )
        for step in task.steps
    }
    empty = {_REFERENCE: ""}
    values = [
        Values(empty, empty, {_REFERENCE: _REFERENCE} if n else {}) for n in range(len(task.steps))
    ]
    answer = (_REFERENCE,) if task.steps[-1].effect == "read" else ()
    order = ", then ".join(step.tool for step in task.steps)
    prompt = f"Call {order}. Give each the ref that the one before returned."
    prompt += " Report the last ref as your answer." if answer else ""
    prompt = f"{task.prompt}\n{prompt}" if task.prompt else prompt
    return ChatTask(task, _with_helpers(tools, task.steps), prompt, tuple(values), answer)


def _given(task: Task, entries: Sequence[Mapping[str, Any]]) -> ChatTask:
    if not task.prompt:
        raise ValueError("it has tools but no prompt")
    try:
        tools = {tool.name: tool for tool in map(ToolSchema.from_openai, entries)}
    except (AttributeError, KeyError, TypeError):
        raise ValueError("its tools must be in OpenAI's format, each with a name") from None
    if missing := [step.tool for step in task.steps if step.tool not in tools]:
        raise ValueError(f"its tools do not include {missing[0]!r}")
    values = tuple(map(_values_of, task.steps))
    return ChatTask(task, _with_helpers(tools, task.steps), task.prompt, values, task.answer or ())


def _values_of(step: Step) -> Values:
    arguments = step.arguments or {}
    if not all(is_shallow(each, _DEEPEST) for each in (arguments, step.result)):
        raise ValueError(f"a call of {step.tool!r} is nested more than {_DEEPEST} deep")
    as_json([arguments, step.result])  # raises on an integer that is too long to write
    for path in step.free or ():
        if not path:
            raise ValueError("free must name an argument, and has an empty path")
        arguments = with_value(arguments, path, FreeText(value_in(arguments, path)))
    return Values(arguments, step.result, step.uses or {})


def _with_helpers(tools: dict[str, ToolSchema], steps: Sequence[Step]) -> dict[str, ToolSchema]:
    for step in steps:
        tool = tools[step.tool]
        for name, make in ((step.fallback, tool.fallback), (step.check, tool.check)):
            if (
                name
                and tools.setdefault(name, make(name)).parameters.keys() != tool.parameters.keys()
            ):
                raise ValueError(f"{name!r} must take the same arguments as {step.tool!r}")
    return tools


def _check(chat_task: ChatTask, shapes: Sequence[Shape]) -> None:
    steps = chat_task.task.steps
    if taken := sorted(chat_task.tools.keys() & {*CONTROL_ACTIONS, IDLE}):
        raise ValueError(f"the tool name {taken[0]!r} is reserved")
    if chat_task.answer and steps[-1].effect != "read":
        raise ValueError("it asks for an answer, so its last step must be a read")
    for index, (step, values, shape) in enumerate(
        zip(steps, chat_task.values, shapes, strict=True)
    ):
        where = f"steps[{index}]"
        names = [name for name in (step.tool, step.fallback, step.check) if name]
        if len(set(names)) < len(names):
            raise ValueError(f"{where} needs different names for its tool, fallback and check")
        for path in chat_task.used_paths(index):
            value_in(values.result, path)
        for name, path in values.uses.items():
            previous = chat_task.values[index - 1].result if index else None
            if not same(value_in(values.arguments, name), value_in(previous, path)):
                raise ValueError(f"{where}.uses: {name} is not {path!r} of the previous result")
        can_be_stale = shape.primary.stale or (shape.fallback and shape.fallback.stale)
        if step.effect == "read" and can_be_stale and not chat_task.used_paths(index):
            raise ValueError(f"nothing uses the result of {where}, so its noise needs stale: 0")
        if step.effect == "read" and not chat_task.is_generated and _is_repeated(steps, index):
            raise ValueError(f"{where} is a read that the next step repeats; merge the two")


def _is_repeated(steps: Sequence[Step], index: int) -> bool:
    calls = [(step.tool, step.arguments or {}) for step in steps[index : index + 2]]
    return len(calls) == 2 and calls[0] == calls[1]
