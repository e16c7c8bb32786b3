"""A picture of an episode as the agent knows it, in text or in pixels."""

from typing import Any

from recov_env._util.errors import printable
from recov_env.core.actions import Action
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.outcomes import OUTCOME_NAMES, Outcome
from recov_env.core.plans.engine.records import Records
from recov_env.core.plans.situation import Situation, ToolStatus, describe
from recov_env.core.plans.task import Step
from recov_env.core.plans.world import FOR_EVER
from recov_env.envs.display import BAD, FAINT, GOOD, PLAIN, WARNING, Line, show
from recov_env.envs.settings import Settings

_STEPS_SHOWN = 6


def render(mode: str | None, settings: Settings, lanes: Records) -> Any:
    """The one episode in `lanes`, as Gymnasium's `mode` asks."""
    return show(mode, _lines(settings, lanes))


def _lines(settings: Settings, lanes: Records) -> list[Line]:
    lane = lanes[0]
    task = settings.tasks[lane["task"]]
    now = describe(settings.engine.summarise(lanes)[0])
    pending = len(task.steps) - now.steps_left
    first = max(0, min(pending - 2, len(task.steps) - _STEPS_SHOWN))
    lines = [Line(f"{task.id}: {now.units_left} of {now.budget} units left")]
    for index, step in enumerate(task.steps[first : first + _STEPS_SHOWN], first):
        mark, tone = ("x", GOOD) if index < pending else (" ", FAINT)
        if index == pending:
            mark, tone = ">", PLAIN
        lines.append(Line(f"[{mark}] {index + 1}/{len(task.steps)} {_step_text(step)}", tone))
        if index == pending:
            lines += [Line(f"        {note}", WARNING) for note in _notes(step, now)]
    if lane["turn"]:
        action, event = Action(lane["action"]).name, EVENT_NAMES[lane["event"]]
        tone = BAD if lane["regret"] else GOOD
        regret = f", regret {lane['regret']:.3f}" if settings.regret else ""
        lines.append(Line(f"{action} -> {event}{regret}", tone if regret else PLAIN))
    if lane["outcome"]:
        outcome, total = OUTCOME_NAMES[lane["outcome"]], lane["episode_regret"]
        tone = GOOD if lane["outcome"] == Outcome.SUCCESS else BAD
        regret = f", episode regret {total:.3f}" if settings.regret else ""
        lines.append(Line(f"Outcome: {outcome}{regret}", tone))
    return [Line(printable(text), tone) for text, tone in lines]


def _step_text(step: Step) -> str:
    extras = [helper for helper in ("fallback", "check") if getattr(step, helper)]
    return f"{step.tool} ({', '.join([step.effect, *extras])})"


def _notes(step: Step, now: Situation) -> list[str]:
    if now.held:
        return ["result held, with a warning flag" if now.flagged else "result held"]
    notes = ["the write may or may not have landed"] if now.in_doubt else []
    for name, tool in ((step.tool, now.primary), (step.fallback, now.fallback)):
        if tool is not None and not tool.healthy:
            notes.append(f"{name}: {_trouble(tool)}")
    return ["met a fault, healthy now"] if now.faulted and not notes else notes


def _trouble(tool: ToolStatus) -> str:
    if tool.error == "outage" and tool.at_least == FOR_EVER:
        return "outage that will not end"
    if tool.error == "outage":
        return f"outage, waited {tool.waited}, " + (
            "may be over" if tool.may_deliver else "not over"
        )
    if tool.error == "rate_limit":
        return f"rate_limit, retry after {tool.retry_after}"
    if tool.error == "opaque":
        return f"opaque error, caused by {' or '.join(tool.causes)}"
    return str(tool.error)
