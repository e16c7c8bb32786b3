"""Options that several commands share."""

import functools
import inspect
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

from recov_env._util.workers import Workers
from recov_env.core import defaults
from recov_env.core.incidents.costs import Costs

if TYPE_CHECKING:
    from recov_env.envs.live.settings import Clock, LiveSettings

Command = Callable[..., None]
Env = Any  # an EnvArguments, whose module is slow to import
Live = Any  # a LiveSettings, likewise

RECIPE = "the recipe's"  # shown as the default of an option that overrides a recipe

Tasks = Annotated[str, Option(help="A suite's name or a task file.")]
EnvId = Annotated[str, Option(help=", ".join(defaults.NUMERIC_ENV_IDS) + ".")]
ToolOption = Annotated[
    str | None,
    Option(
        help='For an incident env: varied, or JSON such as {"effect": "read"}.',
        show_default="a write with a check",
    ),
]
Deadline = Annotated[
    float | None,
    Option(help="For an incident env: seconds from the error.", show_default=f"{Costs.deadline:g}"),
]
EnvNoise = Annotated[
    str | None,
    Option(
        help="A level from 0 to 1, a noise file, or rates as JSON.",
        show_default=str(defaults.NOISE),
    ),
]
EnvHarm = Annotated[
    float | None, Option(help="The penalty for a harmful outcome.", show_default="the env's")
]
EnvTasks = Annotated[
    str | None, Option(help="A suite's name or a task file.", show_default="the env's")
]
ObservationOption = Annotated[
    str | None, Option(help="summary, full or raw.", show_default="the env's")
]
SplitOption = Annotated[str, Option(help="train, test or all.")]
NoiseOption = Annotated[str, Option(help="A level from 0 to 1, a noise file, or rates as JSON.")]
Budget = Annotated[
    int | None, Option(help="Units an episode may spend.", show_default="3 × steps + 2")
]
Effort = Annotated[float, Option(help="What spending the whole budget costs.")]
Harm = Annotated[float, Option(help="The penalty for a harmful outcome.")]
Seed = Annotated[int, Option(help="The run's seed.")]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="Store the run here. The same command resumes it.")
]
Resume = Annotated[
    bool, Option("--resume", help="Trust the stored results of your code, with no replay.")
]
Guided = Annotated[bool, Option(help="In chat, list the plan's tools in order.")]
WaitSeconds = Annotated[
    float | None,
    Option(help="The seconds that one wait stands for.", show_default="the noise's, or 1"),
]
AgentTimeout = Annotated[
    float, Option(help="Seconds with no call, after which an agent's own loop has hung.")
]
Processes = Annotated[int, Option(metavar="N", help="Local processes to share the work.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="A Ray cluster to share the work.")]
Wandb = Annotated[bool, Option("--wandb", help="Log to Weights & Biases, offline with no login.")]
MaxErr = Annotated[float | None, Option(metavar="X", help="Exit with 1 if an ERR is above this.")]
Baseline = Annotated[
    Path | None,
    Option(metavar="RUN", help="Exit with 1 if an ERR is clearly above that of this stored run."),
]
JsonFlag = Annotated[bool, Option("--json", help="Print only the result, as JSON.")]


def _env_arguments(
    tasks: Tasks = defaults.TASKS,
    split: SplitOption = "train",
    noise: NoiseOption = str(defaults.NOISE),
    budget: Budget = None,
    effort: Effort = defaults.EFFORT,
    harm: Harm = defaults.HARM,
    gamma: Annotated[float, Option(help="The discount per action.")] = defaults.GAMMA,
) -> dict[str, Any]:
    payoffs = {"effort": effort, "harm": harm, "gamma": gamma}
    return {"tasks": tasks, "split": split, "noise": parse_noise(noise), "budget": budget} | payoffs


def _live_settings(
    noise: NoiseOption = str(defaults.NOISE),
    inject: Annotated[float, Option(help="The chance that a new call fails.")] = defaults.INJECT,
    seed: Seed = 0,
    clock: Annotated[
        str | None,
        Option(
            help="real, on which the time that passes counts, or virtual.",
            show_default="real for an agent that runs its own loop",
        ),
    ] = None,
    turn_seconds: Annotated[float, Option(help="What a turn takes on the virtual clock.")] = 0,
    deadline: Annotated[float, Option(help="Seconds from a first error.")] = Costs.deadline,
    tick: Annotated[float, Option(help="Time is counted in this many seconds.")] = Costs.tick,
    time_cost: Annotated[float, Option(help="Of waiting until the deadline.")] = Costs.time_cost,
    call_cost: Annotated[float, Option(help="Of a call; a delivery earns 1.")] = Costs.call_cost,
    fallback_cost: Annotated[float, Option(help="Of a call to a fallback.")] = Costs.fallback_cost,
    harm: Harm = Costs.harm,
    name_remedies: Annotated[
        bool, Option("--name-remedies", help="Tell the agent what fallbacks and checks are for.")
    ] = False,
    guarded: Annotated[
        bool, Option("--guarded", help="Put a guard around each tool, which recovers by itself.")
    ] = False,
    priors: Annotated[bool, Option(help="Tell the agent how faults tend to behave.")] = True,
) -> "LiveSettings":
    from recov_env.core.noise import load_noise
    from recov_env.envs.live.settings import LiveSettings

    costs = Costs(deadline, tick, time_cost, call_cost, fallback_cost, harm)
    faults, timing = load_noise(parse_noise(noise)), cast("Clock | None", clock)
    return LiveSettings(
        costs, faults, seed, inject, timing, turn_seconds, name_remedies, guarded, priors
    )


def _pool(workers: Processes = 1, ray: Ray = None) -> Workers:
    return Workers(workers, ray)


_GROUPS: dict[str, Callable[..., Any]] = {
    "arguments": _env_arguments,
    "settings": _live_settings,
    "pool": _pool,
}


def shared(without: Sequence[str] = (), **changed: str) -> Callable[[Command], Command]:
    """Show Typer a command's `arguments`, `settings` and `pool` as the options that make them.

    Under `@shared(without=["gamma"], split="test")`, `arguments` stands for --tasks, --split,
    --noise, --budget, --effort and --harm, and the command gets them as one dict. `settings` is a
    `LiveSettings`. An option that the command declares itself is left to it.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        groups = {name: _options(name, [*own, *without]) for name in own if name in _GROUPS}

        @functools.wraps(command)
        def run(**given: Any) -> None:
            for name, options in groups.items():
                given[name] = _GROUPS[name](**{each.name: given.pop(each.name) for each in options})
            command(**given)

        shown = [
            each.replace(kind=each.KEYWORD_ONLY, default=changed.get(each.name, each.default))
            for name in own
            for each in groups.get(name, [own[name]])
        ]
        run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in shown}
        return run

    return decorate


def _options(group: str, without: Sequence[str]) -> list[inspect.Parameter]:
    parameters = inspect.signature(_GROUPS[group]).parameters
    return [parameters[name] for name in parameters if name not in without]


def as_given(arguments: Env, **own: object) -> Env:
    """The arguments with a command's own options in place of shared ones, less those unset."""
    kept = {name: value for name, value in arguments.items() if name not in own}
    return kept | {name: value for name, value in own.items() if value is not None}


def for_either_env(arguments: Env, noise: str | None, tool: str | None, **own: object) -> Env:
    """The options that were given. Each env has its own defaults, and refuses the other's."""
    usual = _env_arguments(split=arguments["split"])  # which the command sees to itself
    changed = {name: value for name, value in arguments.items() if value != usual[name]}
    parsed = {"noise": noise and parse_noise(noise), "tool": tool and _parse_json("tool", tool)}
    return as_given(changed, **parsed, **own)


def refuse_overwriting(out: Path | None, *inputs: object) -> None:
    for given in (each for each in inputs if isinstance(each, str | Path)):
        if out and out.exists() and os.path.exists(given) and out.samefile(given):  # noqa: PTH110
            raise ValueError(f"--out would overwrite the input, {given}")


def pairs(option: str, texts: list[str] | None, example: str) -> dict[str, str]:
    found = {}
    for text in texts or ():
        name, _, value = text.rpartition("=")
        if not name:
            raise ValueError(f"{option} must look like {example}, not {text!r}")
        found[name] = value
    return found


def parse_noise(text: str) -> Any:
    with suppress(ValueError):
        return float(text)
    return _parse_json("noise", text)


def _parse_json(option: str, text: str) -> Any:
    """The text as JSON if it begins as an object, and otherwise as it is, for a name."""
    if not text.lstrip().startswith("{"):
        return text
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{option} {text!r} is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError(f"{option} is nested too deeply") from None
