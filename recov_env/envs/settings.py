"""The arguments of the plan model's envs: checked, resolved, and open to a curriculum."""

import functools
import hashlib
import os
import warnings
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypedDict, Unpack, cast

from recov_env._util.errors import (
    brief,
    flag,
    one_of,
    real_number,
    suggestion,
    unknown,
    whole_number,
)
from recov_env.core import defaults
from recov_env.core.noise import IncidentRates, Noise, NoiseArgument, Rates, load_noise
from recov_env.core.plans.engine.building import PlanProblem
from recov_env.core.plans.engine.engine import Engine, engine_for
from recov_env.core.plans.tails import Plan
from recov_env.core.plans.task import Step, Task
from recov_env.core.plans.views import VIEWS
from recov_env.core.plans.world import shapes_of
from recov_env.tasks.plans.loading import (
    ALL_SUITES,
    OWN_NOISE_SUITES,
    TasksArgument,
    load_tasks,
    task_line,
)

_MOST_COST = 1e38  # observations, and rewards in SB3, are 32-bit floats


class EnvArguments(TypedDict, total=False):
    """The arguments of every environment, and of `evaluate` and `make_sb3_env`.

    Attributes:
        tasks: A suite's name, a task file's path, or a list of tasks.
        split: Which of the tasks to play.
        noise: How often tools fail: a level from 0 to 1, a mapping of rates, or a noise file.
        budget: The units that an episode may spend. With None, 3 × steps + 2.
        effort: What spending the whole budget costs, where success earns 1.
        harm: The penalty for a harmful outcome.
        gamma: The discount per action.
        reward: "return" for the payoffs above, or "regret" for minus each action's regret. An
            episode that you cut off must then be ended with GIVE_UP, or stopping early pays.
        observation: "summary"; "full", with all that the oracle knows; or "raw", with only the
            task, the units left and the last action.
        regret: With False there is no oracle, so no task is solved and no info has a regret.
    """

    tasks: TasksArgument
    split: Literal["train", "test", "all"]
    noise: NoiseArgument
    budget: int | None
    effort: float
    harm: float
    gamma: float
    reward: Literal["return", "regret"]
    observation: Literal["summary", "full", "raw"]
    regret: bool


DEFAULTS: EnvArguments = {
    "tasks": defaults.TASKS,
    "split": "train",
    "noise": defaults.NOISE,
    "budget": None,
    "effort": defaults.EFFORT,
    "harm": defaults.HARM,
    "gamma": defaults.GAMMA,
    "reward": "return",
    "observation": "summary",
    "regret": True,
}


def preset(env_id: object) -> EnvArguments:
    """The arguments that a numeric env's id stands for."""
    return cast(EnvArguments, defaults.PRESETS[one_of("env_id", env_id, defaults.PRESETS)].copy())


@dataclass(frozen=True)
class Settings:
    """The checked arguments of a plan model's env, with the tasks and the engine they give."""

    source: str | None  # the suite's name or the task file's path
    suite: tuple[Task, ...]  # in every split
    split: str
    noise: Noise
    budget: int | None
    effort: float
    harm: float
    gamma: float
    reward: str
    observation: str
    regret: bool

    @classmethod
    def of(cls, **arguments: Unpack[EnvArguments]) -> Self:
        for name in arguments:
            if name not in DEFAULTS:
                raise TypeError(unknown("argument", name, DEFAULTS))
        given = DEFAULTS | arguments
        tasks, budget = given["tasks"], given["budget"]
        settings = cls(
            source=os.fspath(tasks) if isinstance(tasks, str | os.PathLike) else None,
            suite=load_tasks(tasks),
            split=one_of("split", given["split"], ("train", "test", "all")),
            noise=load_noise(given["noise"]),
            budget=None if budget is None else whole_number("budget", budget, 1),
            effort=_cost("effort", given["effort"]),
            harm=_cost("harm", given["harm"]),
            gamma=real_number("gamma", given["gamma"], 0, 1),
            reward=one_of("reward", given["reward"], ("return", "regret")),
            observation=one_of("observation", given["observation"], VIEWS),
            regret=flag("regret", given["regret"]),
        )
        if settings.gamma == 0:
            raise ValueError("gamma must be above 0 and at most 1, not 0")
        if settings.reward == "regret" and not settings.regret:
            raise ValueError("reward='regret' needs the oracle, which regret=False leaves out")
        settings._doubt_replaced_noise()
        settings._warn_of_unused_noise()
        return settings

    def _doubt_replaced_noise(self) -> None:
        if self.noise == Noise.at_level(defaults.NOISE):
            return
        advice = "for other rates, draw tasks with recov_env.generate_tasks"
        if self.source in OWN_NOISE_SUITES:
            problem = f"noise has no effect on {self.source!r}, whose tasks carry their own"
            raise ValueError(f"{problem}; {advice}")
        steps = (step for task in self.suite for step in task.steps)
        if all(map(_sets_every_rate, steps)):
            warnings.warn("noise has no effect, as each step sets every rate itself", stacklevel=2)

    def _warn_of_unused_noise(self) -> None:
        steps = [step for task in self.suite for step in task.steps]
        used = {tool for step in steps for tool in (step.tool, step.fallback) if tool}
        if unused := sorted(self.noise.tools.keys() - used):
            which = brief(unused[0]) + (f" or {len(unused) - 1} more" if unused[1:] else "")
            advice = suggestion(unused[0], sorted(used))
            warnings.warn(f"noise.tools: no task calls {which}; {advice}", stacklevel=2)

    @functools.cached_property
    def tasks(self) -> tuple[Task, ...]:
        """The tasks of the split."""
        chosen = tuple(
            task for task in self.suite if self.split == "all" or task.split in (None, self.split)
        )
        if not chosen:
            raise ValueError(f"split {self.split!r} holds none of the tasks; use the split 'all'")
        return chosen

    @property
    def held_out(self) -> bool:
        return all(task.split == "test" for task in self.tasks)

    @functools.cached_property
    def engine(self) -> Engine:
        budgets = [task.budget_under(self.budget, self.regret) for task in self.tasks]
        shapes = [shapes_of(task, self.noise) for task in self.tasks]
        for task, reason in zip(
            self.tasks, map(VIEWS[self.observation].misfit, shapes), strict=True
        ):
            if reason:
                raise ValueError(
                    f"the observation {self.observation!r} cannot hold task {task.id!r}: {reason}"
                )
        plans = tuple(map(Plan, shapes, budgets))
        problem = PlanProblem(plans, self.effort, self.harm, self.gamma, self.regret)
        return engine_for(problem).showing(self.observation)

    @functools.cached_property
    def _task_numbers(self) -> dict[str, int]:
        return {task.id: number for number, task in enumerate(self.tasks)}

    def task_number(self, task_id: object) -> int:
        if isinstance(task_id, str) and task_id in self._task_numbers:
            return self._task_numbers[task_id]
        if any(task.id == task_id for task in self.suite):
            raise ValueError(f"task {task_id!r} is not in the split {self.split!r}")
        raise ValueError(unknown("task", task_id, self._task_numbers))

    def only(self, task_id: str) -> Self:
        return replace(self, suite=(self.tasks[self.task_number(task_id)],))

    def to_arguments(self) -> EnvArguments:
        """Arguments that give these settings again, and name no file."""
        plain = {name: getattr(self, name) for name in DEFAULTS if name not in ("tasks", "noise")}
        tasks = self.source if self.source in ALL_SUITES else self.suite
        return cast(EnvArguments, {"tasks": tasks, "noise": self.noise, **plain})

    def to_dict(self) -> dict[str, Any]:
        """What decides the episodes, as JSON. The tasks are known by content, not by path."""
        lines = "\n".join(map(task_line, self.tasks))
        return {
            "tasks_sha256": hashlib.sha256(lines.encode()).hexdigest(),
            "split": self.split,
            "noise": self.noise.to_dict(ignored=IncidentRates._fields),
            **{name: getattr(self, name) for name in ("budget", "effort", "harm", "gamma")},
        }


def _sets_every_rate(step: Step) -> bool:
    own = [step.noise, step.fallback_noise] if step.fallback else [step.noise]
    return all(each is not None and len(each.entries()) == len(Rates._fields) for each in own)


def _cost(argument: str, value: object) -> float:
    if (cost := real_number(argument, value, 0)) > _MOST_COST:
        raise ValueError(f"{argument} must be at most {_MOST_COST:g}, not {cost:g}")
    return cost


class _Argument:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, env: "Adjustable | None", owner: type) -> Any:
        return self if env is None else env._given[self._name]

    def __set__(self, env: "Adjustable", value: Any) -> None:
        change = {self._name: value}
        settings = Settings.of(**cast(EnvArguments, env.settings.to_arguments() | change))
        if self._name != "tasks":
            settings = replace(settings, source=env.settings.source)
        _ = settings.engine  # building it refuses a budget that is too small
        env._settings = settings
        env._given |= change


class _FixedArgument(_Argument):
    def __set__(self, env: "Adjustable", value: Any) -> None:
        raise AttributeError(f"{self._name} cannot change once an env is made: make another")


class Adjustable:
    """Lets an env's arguments be set, as in `env.noise = 0.5`, from the next episode on."""

    tasks = _Argument()
    split = _Argument()
    noise = _Argument()
    budget = _Argument()
    effort = _Argument()
    harm = _Argument()
    gamma = _Argument()
    reward = _Argument()
    observation = _FixedArgument()
    regret = _FixedArgument()

    def __init__(self, arguments: EnvArguments | Settings) -> None:
        if isinstance(arguments, Settings):
            self._settings, arguments = arguments, arguments.to_arguments()
        else:
            self._settings = Settings.of(**arguments)
        self._given: dict[str, Any] = {**DEFAULTS, **arguments}

    @property
    def settings(self) -> Settings:
        """The settings of the episodes that begin from now on."""
        return self._settings
