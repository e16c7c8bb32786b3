"""`recov advise`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from recov_env._util.errors import real_number
from recov_env.cli import options
from recov_env.core import defaults
from recov_env.core.incidents.costs import Costs

_WAITS = "Your present setting: the seconds before each retry, such as 1,2,4. Empty for no retry."
_TOOLS = "Effects and helpers: YAML as for proxy, or a .py file as for live."
_EFFECT = "read, write, idempotent or keyed. Repeat it for each tool."


def _term(text: str, default: float | str) -> Any:
    """An option that is None unless it is given, since giving it says which advice is wanted."""
    return Option(help=text, show_default=default if isinstance(default, str) else f"{default:g}")


_DEADLINE = _term("Seconds from a first error.", Costs.deadline)
_TICK = _term("Time is counted in this many seconds.", Costs.tick)
_TIME_COST = _term("Of waiting until the deadline.", Costs.time_cost)
_CALL_COST = _term("Of a call; a delivery earns 1.", Costs.call_cost)
_FALLBACK_COST = _term("Of a call to a fallback.", Costs.fallback_cost)
_HARM = _term("Of a harmful outcome.", f"{Costs.harm:g}, or {defaults.HARM:g} in the playbook")
_TASKS = _term("For the playbook: a suite's name or a task file.", defaults.TASKS)
_SPLIT = _term("Of those tasks: train, test or all.", "train")
_EFFORT = _term("What spending the whole budget costs.", defaults.EFFORT)


def advise(
    *,
    noise: options.NoiseOption = str(defaults.NOISE),
    retry_waits: Annotated[str, Option(metavar="SECONDS,...", help=_WAITS)] = "1,1,1",
    per_tool: Annotated[
        bool, Option("--per-tool", help="Only each tool's schedule, as the next seven imply.")
    ] = False,
    tools: Annotated[Path | None, Option(metavar="FILE", help=_TOOLS)] = None,
    effect: Annotated[list[str] | None, Option(metavar="TOOL=EFFECT", help=_EFFECT)] = None,
    deadline: Annotated[float | None, _DEADLINE] = None,
    tick: Annotated[float | None, _TICK] = None,
    time_cost: Annotated[float | None, _TIME_COST] = None,
    call_cost: Annotated[float | None, _CALL_COST] = None,
    fallback_cost: Annotated[float | None, _FALLBACK_COST] = None,
    harm: Annotated[float | None, _HARM] = None,
    tasks: Annotated[str | None, _TASKS] = None,
    task: Annotated[str | None, Option(help="One task's id.", show_default="all")] = None,
    split: Annotated[str | None, _SPLIT] = None,
    budget: options.Budget = None,
    effort: Annotated[float | None, _EFFORT] = None,
    current: Annotated[
        str | None, Option(metavar="POLICY", help="Your present policy on those, as for eval.")
    ] = None,
    wait_seconds: options.WaitSeconds = None,
    json: options.JsonFlag = False,
) -> None:
    """Print a schedule for each tool, or a playbook for tasks, beside your retry setting."""
    from recov_env.cli import advise_display, display, results
    from recov_env.core.noise import load_noise

    costs = _given(deadline=deadline, tick=tick, time_cost=time_cost, call_cost=call_cost)
    costs |= _given(fallback_cost=fallback_cost)
    for_tools = _given(per_tool=per_tool or None, tools=tools, effect=effect or None) | costs
    env = _given(tasks=tasks, split=split, budget=budget, effort=effort)
    for_tasks = env | _given(task=task, current=current, wait_seconds=wait_seconds)
    if for_tools and for_tasks:
        one, other = (f"--{next(iter(each)).replace('_', '-')}" for each in (for_tools, for_tasks))
        raise ValueError(f"{one} is for tools' schedules and {other} for a playbook; give only one")
    profile, waits = load_noise(options.parse_noise(noise)), _seconds(retry_waits)
    result: dict[str, Any] = {}
    if not for_tools:
        env |= _given(noise=profile, harm=harm)
        result |= _playbook(env, task, current, waits, wait_seconds, prints=not json)
    is_fitted = profile.tools or profile.outage_seconds or profile.retry_after_seconds
    if for_tools or (is_fitted and not for_tasks):
        from recov_env.advice.incidents.per_tool import advise_tools, declared_tools

        with redirect_stdout(sys.stderr), results.no_exit():
            effects = options.pairs("--effect", effect, "refund=write")
            declared = declared_tools(profile, tools, effects)
        result |= advise_tools(profile, declared, Costs(**costs | _given(harm=harm)), waits)
        if not json:
            if not for_tools:
                print("\nFor each tool, in seconds (--per-tool prints this part alone):\n")
            advise_display.print_tools(result)
    if json:
        display.print_json(result)


def _playbook(
    env: options.Env,
    task: str | None,
    current: str | None,
    waits: list[float],
    wait_seconds: float | None,
    prints: bool,
) -> dict[str, Any]:
    from recov_env.advice.plans import baseline, wording
    from recov_env.advice.plans.playbook import distil
    from recov_env.advice.plans.wording import long_waits
    from recov_env.cli import advise_display
    from recov_env.envs.settings import Settings

    settings = Settings.of(**env | {"split": "all"}).only(task) if task else Settings.of(**env)
    wait_seconds = settings.noise.seconds_per_wait(wait_seconds)
    if current is None:
        present = baseline.measure_retries(settings, waits, wait_seconds)
    else:
        with redirect_stdout(sys.stderr):
            present = baseline.measure_policy(settings, current, wait_seconds)
    playbook, report = distil(settings)
    built_in = baseline.measure_built_in(settings)
    tools = (step.tool for each in settings.tasks for step in each.steps)
    instead = long_waits(settings.noise, tools, wait_seconds)
    rules = wording.rules(playbook, wait_seconds, instead)
    notes = [*wording.if_beaten(report.err, built_in.err), *wording.notes(wait_seconds, instead)]
    reports = {"playbook": report, "built_in": built_in, "current": present}
    if prints:
        advise_display.print_playbook(rules, list(reports.values()), notes)
    return {"rules": rules, "notes": notes} | {name: r.to_dict() for name, r in reports.items()}


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _seconds(waits: str) -> list[float]:
    try:
        seconds = [float(each) for each in waits.split(",") if each.strip()]
    except ValueError:
        raise ValueError(f"retry_waits must be seconds such as 1,2,4, not {waits!r}") from None
    return [real_number("retry_waits", each, 0) for each in seconds]
