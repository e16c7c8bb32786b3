"""Advice in seconds: for each tool a schedule and a tenacity setting, and what each would lose."""

import dataclasses
import difflib
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

import numpy as np

from recov_env._util.errors import brief, one_of
from recov_env.advice.incidents import exact
from recov_env.advice.incidents.exact import best_value
from recov_env.advice.incidents.schedule import (
    Schedule,
    as_rules,
    listed,
    retry_name,
    seconds_in,
    ticks_to_be_sure,
)
from recov_env.advice.incidents.tenacity_setting import nearest_tenacity
from recov_env.core.fault_kinds import Event
from recov_env.core.incidents.cases import Problem
from recov_env.core.incidents.costs import Costs, ToolEffect, ToolSpec
from recov_env.core.noise import Noise
from recov_env.core.tools.tool import helpers_of
from recov_env.integrations.mcp.proxy.declarations import ToolFile
from recov_env.live.tools_file import FileTools

_NOTABLE = 0.1  # of a fault's incidents
_MOST_NAMED = 5
_SETTLING = 1 / 6  # of the deadline: the `settles_within` whose gain is given, as an example
_ON_LANDING = "landed", "glitch_landed", "outage_landed", "settle_seconds"  # entries of a profile


class Declared(NamedTuple):
    effect: ToolEffect | None = None
    helpers: tuple[str, ...] = ()  # their roles
    required: bool = True
    settles_within: float | None = None
    atomic: bool = False

    def specs(self) -> list[ToolSpec]:
        """The tool's spec. With no effect, two: a read, which has no check, and a write."""
        helpers = dict.fromkeys(self.helpers, True)
        spec = ToolSpec(self.effect or "write", **helpers, settles_within=self.settles_within)
        if self.effect:
            return [spec]
        return [spec._replace(effect="read", check=False, settles_within=None), spec]


def declared_tools(
    noise: Noise, file: Path | None, effects: Mapping[str, str]
) -> dict[str, Declared]:
    """The tools of the profile, the file and `effects`, which overrules the file."""
    tools = dict.fromkeys(noise.tools, Declared()) | (_read(file) if file else {})
    for name, effect in effects.items():
        one_of(f"the effect of {brief(name)}", effect, get_args(ToolEffect))
        declared = tools.get(name, Declared())
        has_check = "check" in declared.helpers
        if effect == "read" and (has_check or declared.settles_within is not None):
            what = "a check" if has_check else "settles_within"
            raise ValueError(f"{brief(name)} has {what} in {file}, so its effect cannot be read")
        tools[name] = declared._replace(effect=cast(ToolEffect, effect))
    return tools


def _read(file: Path) -> dict[str, Declared]:
    if file.suffix.lower() == ".py":
        return {
            tool.name: Declared(
                tool.effect,
                tuple(dict(helpers_of(tool))),
                tool.required,
                tool.settles_within,
                tool.atomic,
            )
            for tool in FileTools.read(file).task(seed=0, episode=0).tools
        }
    return {
        name: Declared(
            each.stated_effect, tuple(each.helpers), each.required, each.settles_within, each.atomic
        )
        for name, each in ToolFile.read(file).tools.items()
    }


def advise_tools(
    noise: Noise, tools: Mapping[str, Declared], costs: Costs, waits: Sequence[float]
) -> dict[str, Any]:
    """The advice for each tool, as JSON, beside `waits`, the present setting.

    With no tools, it is for any tool, whose name is None.
    """
    advice = functools.cache(lambda problem, atomic: _advice(problem, waits, atomic))
    entries, problems, slow = [], [], []
    for name, declared in (tools or {"": Declared()}).items():
        for spec in declared.specs() if declared.required else ():
            problems.append(problem := Problem.of(spec, costs, noise, name))
            if problem.fault_rates:
                about = {"effect_given": bool(declared.effect), "own_rates": name in noise.tools}
                entries.append({"tool": name or None, **about, **advice(problem, declared.atomic)})
                if spec.effect == "write" and (ticks_to_be_sure(problem) or 0) > costs.ticks:
                    slow.append(name)
    notes = [*_on_tools(noise, tools, entries), *_on_the_deadline(problems, costs)]
    notes += _on_writes(noise, slow, entries)
    settings = {"terms": dataclasses.asdict(costs), "present": retry_name(waits)}
    return {**settings, "tools": entries, "tool_notes": notes}


def _advice(problem: Problem, waits: Sequence[float], atomic: bool) -> dict[str, Any]:
    schedule, tenacity = Schedule.of(problem), nearest_tenacity(problem)
    policies: dict[str, exact.IncidentRule] = {
        "schedule": schedule,
        "guard": functools.partial(exact.guarded, atomic=atomic),
        "tenacity": tenacity,
        "present": exact.retrying(waits),
    }
    plays = {name: exact.play_all(problem, policy) for name, policy in policies.items()}
    value, incidents = best_value(problem), 1000 * sum(problem.fault_rates.values())
    worth = {}
    for name, spec in _with_more(problem):
        gain = max(0.0, best_value(problem._replace(spec=spec)) - value)
        seconds = {"seconds": spec.settles_within} if name == "settles_within" else {}
        worth[name] = {"per_incident": gain, "per_1000_calls": gain * incidents, **seconds}
    return {
        **problem.spec._asdict(),
        "incidents_per_1000_calls": incidents,
        "value": value,
        "schedule": as_rules(schedule, problem),
        "tenacity": tenacity.to_dict(),
        "err": {name: exact.err_of(problem, each) for name, each in plays.items()},
        "duplicates_per_1000_calls": {
            name: exact.duplicates_of(each) * incidents for name, each in plays.items()
        },
        "worth": worth,
        "worth_to_guard": {
            declaration: {"per_incident": gain, "per_1000_calls": gain * incidents}
            for declaration, gain in _guards_gains(problem, atomic)
        },
    }


def _guards_gains(problem: Problem, atomic: bool) -> Iterator[tuple[str, float]]:
    """Each declaration that the tool lacks, and the payoff that a guard would gain by it."""

    def payoff(spec: ToolSpec, atomic: bool) -> float:
        policy = functools.partial(exact.guarded, atomic=atomic)
        return sum(p.payoff for p in exact.play_all(problem._replace(spec=spec), policy).values())

    if problem.spec.can_duplicate:
        now, more = payoff(problem.spec, atomic), dict(_with_more(problem))
        if not atomic:
            yield "atomic=True", max(0.0, payoff(problem.spec, True) - now)
        if spec := more.get("settles_within"):
            yield f"settles_within={spec.settles_within:g}", max(0.0, payoff(spec, atomic) - now)


def _with_more(problem: Problem) -> Iterator[tuple[str, ToolSpec]]:
    spec, costs = problem.spec, problem.costs
    if spec.can_duplicate and not spec.check:
        yield "check", spec._replace(check=True)
    if spec.can_duplicate and spec.check and spec.settles_within is None:
        seconds = seconds_in(round(_SETTLING * costs.ticks), costs)
        yield "settles_within", spec._replace(settles_within=seconds)
    if spec.effect == "write":
        yield "key", spec._replace(effect="keyed")
    if not spec.fallback:
        yield "fallback", spec._replace(fallback=True)


def _on_tools(
    noise: Noise, tools: Mapping[str, Declared], entries: Sequence[Mapping[str, Any]]
) -> Iterator[str]:
    advised = {entry["tool"] for entry in entries}
    if not all(entry["effect_given"] for entry in entries):
        yield (
            "A tool whose effect is not given is shown both as a read and as a write. Say which "
            "with --effect TOOL=write, or declare effects and helpers with --tools FILE."
        )
    if unmatched := [name for name in tools if noise.tools and name not in noise.tools]:
        unclaimed = [name for name in noise.tools if not tools[name].effect]
        near = difflib.get_close_matches(unmatched[0], unclaimed, n=1)
        hint = f" Did you mean {brief(near[0])}?" if near else ""
        yield f"The profile does not name {_names(unmatched)}, so its general rates apply.{hint}"
    if optional := [name for name, each in tools.items() if not each.required]:
        yield f"Left out as not required: {_names(optional)}."
    if sound := [name for name in tools if name not in advised and name not in optional]:
        yield f"The profile has no fault to recover from for {_names(sound)}."
    if not tools and not entries:
        yield "The profile has no fault to recover from."


def _on_writes(
    noise: Noise, slow: Sequence[str], entries: Sequence[Mapping[str, Any]]
) -> Iterator[str]:
    if slow:
        yield (
            f"For {_names(slow)}, settles_within is past the deadline, so a write in doubt is not "
            "sent again. If you can wait that long, say so with --deadline."
        )
    at_risk = [each for each in entries if any(each["duplicates_per_1000_calls"].values())]
    given = [noise.tools.get(each["tool"], noise).entries(_ON_LANDING) for each in at_risk]
    unset = [name for name in _ON_LANDING if getattr(noise, name) is None]
    if assumed := [name for name in unset if any(name not in each for each in given)]:
        yield (
            "The chances of a duplicate rest on assumed defaults, which no log can show. Set those "
            f"that you know in the profile: {listed(assumed, ' and ')}."
        )


def _names(names: Sequence[str]) -> str:
    rest = [f"{len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
    return listed([*map(brief, names[:_MOST_NAMED]), *rest], " and ")


def _on_the_deadline(problems: Sequence[Problem], costs: Costs) -> Iterator[str]:
    """A note if many faults end only after the deadline, which then decides the advice."""
    late: dict[str, float] = {}
    for problem in problems:
        times, ended = np.array([(0, 0), *problem.shapes.outage_seconds]).T
        limits = problem.shapes.retry_after_seconds
        for name, fault, share in [
            ("outages", Event.OUTAGE, ended[-1] - np.interp(costs.deadline, times, ended)),
            ("rate limits", Event.RATE_LIMIT, sum(p for s, p in limits if s > costs.deadline)),
        ]:
            if fault in problem.fault_rates and share > _NOTABLE:
                late[name] = max(share, late.get(name, 0))
    if late:
        shares = listed([f"{share:.0%} of {name}" for name, share in late.items()], " and ")
        yield (
            f"Up to {shares} do end, but after the deadline. If you can wait longer, say so, as "
            f"with --deadline {10 * costs.deadline:g} --tick {10 * costs.tick:g}."
        )
