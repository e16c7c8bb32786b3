"""What all the conversations of one chat env share, and the messages that open them."""

import json
import pickle
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pydantic_core

from recov_env._util.errors import flag
from recov_env.core.actions import UNITS, Action, price_of
from recov_env.core.fault_kinds import EVENT_NAMES, FAULT_TABLE, FAULTS, Event
from recov_env.core.noise import Rates
from recov_env.core.plans.task import Step
from recov_env.core.plans.world import Shape
from recov_env.core.tools.schemas import CONTROL_ACTIONS, CONTROLS, ToolSchema
from recov_env.envs.chat.wordings import StaleValues
from recov_env.envs.settings import Settings
from recov_env.tasks.plans.chat_task import ChatTask, chat_task_of

_RULES = """\
Carry out the user's task with tools that sometimes fail. Act only by calling tools, and end with \
finish or give_up. Steps go in order, and tools start each step healthy.

Costs: a fallback call is {fallback}. Any other call is {call}, even an invalid one, and so is a \
reply with no call. finish and give_up are free. Spending the whole budget costs {effort:g} \
points, in proportion. A call that you cannot pay for ends the task with 0.
Points: 1 for finish with every step done rightly. 0 for give_up with cause: the current step has \
met a fault, you hold a result with a warning, or the units left are fewer than the calls to make. \
-{harm:g} for give_up without cause, finish with a step undone, using or reporting wrong data, or \
sending again a write that had landed.{discount}

Faults:
{faults}
- An error that tells nothing is opaque: a glitch (the next call succeeds), auth or schema_drift.
- A read whose result the next step or the answer uses may be stale, and may have a warning. \
Reading it again costs {verify}, always succeeds and is authoritative.
wait, refresh_credentials and describe_tools act on both the step's tool and its fallback.

Rates, per call to a healthy tool: {rates}."""

_MEANINGS = {
    "opaque": "of glitch, auth and schema_drift",
    "landed": "of timed-out writes",
    "revoked": "of auth",
    "flagged": "of stale reads",
    "false_alarm": "of right reads",
    "outage_waits": "for 0, 1, 2, 3, endless",
    "retry_after": "for 1, 2, 3 waits",
}
_EFFECTS = {"read": "read", "write": "write, exactly once", "idempotent": "write, safe to repeat"}


def _system_prompt(settings: Settings, wait_seconds: float) -> str:
    rates = _general(settings)._asdict().items()
    gamma = settings.gamma
    return _RULES.format(
        effort=settings.effort,
        harm=settings.harm,
        discount=f" Points shrink by a factor of {gamma:g} with each call." if gamma < 1 else "",
        call=UNITS[Action.CALL],
        fallback=price_of(Action.FALLBACK),
        verify=price_of(Action.VERIFY),
        faults="\n".join(map(_fault_rule, FAULTS)).format(wait_seconds=wait_seconds),
        rates=", ".join(f"{_rate(name, v)} {_MEANINGS.get(name, '')}".strip() for name, v in rates),
    )


def _fault_rule(fault: Event) -> str:
    row = FAULT_TABLE[fault]
    return f"- {EVENT_NAMES[fault]} ({', '.join([*row.statuses, *row.signs])}): {row.rule}"


def _briefing(
    settings: Settings, chat_task: ChatTask, shapes: Sequence[Shape], guided: bool
) -> str:
    """What follows the task's own words: the budget, and the plan or just the tools' own rates."""
    general = _general(settings)
    lines = [f"Budget: {chat_task.task.budget_under(settings.budget)} units."]
    steps = list(zip(chat_task.task.steps, shapes, strict=True))
    if guided:
        lines.append("Plan:")
        for number, (step, shape) in enumerate(steps, 1):
            notes = [
                f"{number}. {step.tool} ({step_kind(step)})",
                *_own_rates(general, step, shape),
            ]
            lines.append("; ".join(notes))
    else:
        # The rules already say which reads are never stale, and naming them would show the plan.
        notes = [n for step, shape in steps for n in _own_rates(general, step, shape, ("stale 0",))]
        lines += sorted(set(notes))
    return "\n".join(lines)


def step_kind(step: Step) -> str:
    helpers = {"fallback": step.fallback, "check": step.check}
    return "; ".join([_EFFECTS[step.effect], *(f"{k} {v}" for k, v in helpers.items() if v)])


def _general(settings: Settings) -> Rates:
    return Rates(**settings.noise.entries())


def _own_rates(general: Rates, step: Step, shape: Shape, hidden: Iterable[str] = ()) -> list[str]:
    tools_by_text: dict[str, list[str]] = {}
    for tool, rates in ((step.tool, shape.primary), (step.fallback, shape.fallback)):
        if tool and rates:
            own = [_rate(k, v) for k, v in rates._asdict().items() if v != getattr(general, k)]
            if text := ", ".join(each for each in own if each not in hidden):
                tools_by_text.setdefault(text, []).append(tool)
    return [f"rates of {' and '.join(tools)}: {text}" for text, tools in tools_by_text.items()]


def _rate(name: str, value: float | tuple[float, ...]) -> str:
    shares = value if isinstance(value, tuple) else (value,)
    return f"{name} {'/'.join(f'{share:g}' for share in shares)}"


class TaskPrompt(NamedTuple):
    chat_task: ChatTask
    briefing: str
    tools_json: str
    tools_packed: bytes
    names: frozenset[str]


def packed(tools_json: str) -> bytes:
    """The tools pickled, since unpickling is a quick way to the fresh copy that each step gives."""
    return pickle.dumps(pydantic_core.from_json(tools_json))


def tools_as_json(tools: Iterable[ToolSchema]) -> str:
    return json.dumps([tool.to_openai() for tool in (*tools, *CONTROLS.values())])


class ChatConfig:
    def __init__(
        self, settings: Settings, guided: bool = True, wait_seconds: float | None = None
    ) -> None:
        self.settings = settings
        self.guided = flag("guided", guided)
        self.wait_seconds = settings.noise.seconds_per_wait(wait_seconds)
        self.system_prompt = _system_prompt(settings, self.wait_seconds)
        self.stale = StaleValues(settings.suite)
        self.task_prompts = []
        for task, plan in zip(settings.tasks, settings.engine.problem.plans, strict=True):
            chat_task = chat_task_of(task, plan.shapes)
            tools = tools_as_json(chat_task.tools.values())
            names = frozenset((*chat_task.tools, *CONTROL_ACTIONS))
            briefing = _briefing(settings, chat_task, plan.shapes, guided)
            self.task_prompts.append(TaskPrompt(chat_task, briefing, tools, packed(tools), names))
