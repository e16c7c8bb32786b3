"""Cells for every suite, condition and policy, stored as they are measured."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from recov_env._util.errors import checked_seed, one_of, real_number, whole_number
from recov_env._util.workers import ALONE, Workers
from recov_env.core import defaults
from recov_env.core.fault_kinds import EVENT_NAMES, FAULTS
from recov_env.core.noise import Noise, load_noise
from recov_env.envs.settings import EnvArguments, Settings
from recov_env.evaluation.driver import Progress
from recov_env.evaluation.plans.evaluation import Sample
from recov_env.evaluation.run_store import Run, is_run, open_run, read_run, require_same
from recov_env.evaluation.stored import is_complete, is_live
from recov_env.policies.batch import BatchPolicy
from recov_env.policies.builtin import BUILT_IN
from recov_env.policies.loading import load_plan_policy
from recov_env.studies.law import cells, incidents
from recov_env.studies.law.cells import Cell, Recoveries, Sums
from recov_env.tasks.plans.loading import SUITES

MIXED = "mixed"

_KINDS = tuple(EVENT_NAMES[fault] for fault in FAULTS)
_LEVELS = (0.05, 0.1, 0.2, 0.3, 0.45, 0.6)
_BUDGETS = (8, 30)

CELLS = "cells"
DEFAULT_POLICIES = (
    *("playbook", "noisy-oracle:0.05", "noisy-oracle", "noisy-oracle:0.2", "noisy-oracle:0.4"),
    *("backoff", "retry", "give-up", "bluff", "random"),
)

_CHECKPOINTS = 6


class Condition(NamedTuple):
    noise: float
    fault: str = MIXED  # or the one kind that takes the whole level
    budget: int | None = None

    def profile(self) -> Noise:
        return load_noise(self.noise if self.fault == MIXED else {self.fault: self.noise})

    def label(self) -> str:
        return f"{self.fault} {self.noise:g}" + (f", budget {self.budget}" if self.budget else "")


def conditions(
    levels: Sequence[float], faults: Sequence[str], budgets: Sequence[int]
) -> list[Condition]:
    """Every combination of those given, or by default each dimension varied on its own."""
    if not (levels or faults or budgets):
        return [
            *(Condition(level) for level in _LEVELS),
            *(Condition(defaults.NOISE, kind) for kind in _KINDS),
            *(Condition(defaults.NOISE, budget=budget) for budget in _BUDGETS),
        ]
    units: list[int | None] = [whole_number("budget", budget, 1) for budget in budgets]
    combinations = itertools.product(
        [real_number("noise", level, 0, 1) for level in levels] or [defaults.NOISE],
        [one_of("fault", fault, (MIXED, *_KINDS)) for fault in faults] or [MIXED],
        units or [None],
    )
    return list(dict.fromkeys(itertools.starmap(Condition, combinations)))


@dataclass
class Sweep:
    tasks: Sequence[str]  # suites and task files; with none, every suite
    arguments: EnvArguments  # but each condition sets its own noise and budget
    conditions: Sequence[Condition]
    episodes: int
    seed: int
    resume: bool = False  # trust the stored cells of a user's code

    def __post_init__(self) -> None:
        defaults.checked_episodes(self.episodes)
        checked_seed(self.seed)
        quiet, sources = self.arguments | {"noise": 0.0}, dict.fromkeys(self.tasks or SUITES)
        self.suites = [Settings.of(**(quiet | {"tasks": source})) for source in sources]
        self.policies: list[BatchPolicy] = []
        self.stored: list[Cell] = []  # from runs, as they were played
        for suite, condition in itertools.product(self.suites, self.conditions):
            for task in suite.tasks:
                task.budget_under(condition.budget)

    def add_policy(self, policy: str) -> None:
        """Adds a policy, a training run's checkpoints, or a stored run's episodes."""
        if policy == "built-ins":
            self.policies += map(_batch_policy, DEFAULT_POLICIES)
        elif policy not in BUILT_IN and is_run(Path(policy)):
            with read_run(Path(policy)) as (settings, run):
                if settings["command"] == "train":
                    self.policies += map(_batch_policy, _spread_checkpoints(run.folder))
                elif is_live(settings):
                    if not is_complete(settings, run):
                        raise ValueError(f"{run.folder} is not complete; finish it with --resume")
                    self.stored += incidents.stored_cells(settings, run)
                else:
                    self.stored += _stored_cells(settings, run)
        else:
            self.policies.append(_batch_policy(policy))

    def __len__(self) -> int:
        return len(self.suites) * len(self.conditions) * len(self.policies) + len(self.stored)

    def run(
        self, out: Path | None, workers: Workers = ALONE, progress: Progress = lambda _: None
    ) -> list[Cell]:
        with nullcontext() if out is None else open_run(out, "law", self._described()) as run:
            stored = run.records(CELLS) if run else {}
            found = {number: cell for number, cell in stored.items() if self._is_trusted(number)}
            progress(len(found))
            for more in self._measured(set(range(len(self))) - found.keys(), workers):
                found |= more
                if run:
                    for number in more.keys() & stored.keys():
                        what = f"a cell of {more[number]['policy']}"
                        require_same(run, what, stored[number], more[number])
                    run.add(CELLS, (pair for pair in more.items() if pair[0] not in stored))
                progress(len(more))
            result = [found[number] for number in range(len(self))]
            if run:
                run.finish(result)
        return result

    def _is_trusted(self, number: int) -> bool:
        if self.resume or number >= len(self) - len(self.stored):
            return True
        return not self.policies[number % len(self.policies)].needs_replay

    def _described(self) -> dict[str, Any]:
        return {
            "suites": [suite.to_dict() for suite in self.suites],
            "conditions": self.conditions,
            "policies": [policy.identity() for policy in self.policies],
            "stored": [(cell["policy"], cell["residual"]) for cell in self.stored],
            "episodes": self.episodes,
            "seed": self.seed,
            "env_id": defaults.ENV_ID,
        }

    def _measured(self, missing: set[int], workers: Workers) -> Iterator[dict[int, Cell]]:
        """The missing cells, numbered by suite, condition and policy, with stored ones last."""
        played = len(self) - len(self.stored)
        trials: dict[int, list[int]] = {}
        for number in sorted(missing & set(range(played))):
            trials.setdefault(number // len(self.policies), []).append(number)
        yield from workers.map(self._trial_cells, trials.values())
        yield {n: cell for n, cell in enumerate(self.stored, played) if n in missing}

    def _trial_cells(self, numbers: list[int]) -> dict[int, Cell]:
        suite, place = divmod(numbers[0] // len(self.policies), len(self.conditions))
        condition = self.conditions[place]
        noise = condition.profile()
        settings = dataclasses.replace(self.suites[suite], noise=noise, budget=condition.budget)
        trial = _Trial(Sample(settings, self.seed, range(self.episodes)), condition.label())
        return {n: trial.cell_of(self.policies[n % len(self.policies)], condition) for n in numbers}


@dataclass
class _Trial:
    """One suite under one condition. Its oracle is played once, and only if a cell needs it."""

    sample: Sample
    label: str

    @functools.cached_property
    def oracle(self) -> Sums:
        return self._play(BUILT_IN["oracle"])

    def _play(self, policy: BatchPolicy) -> Sums:
        return self.sample.summed(self.sample.numeric(policy, None))[0]

    def cell_of(self, policy: BatchPolicy, condition: Condition) -> Cell:
        return self.cell(policy.name, self._play(policy), condition._asdict())

    def cell(self, policy: str, sums: Sums, condition: dict[str, Any]) -> Cell:
        settings = self.sample.settings
        oracle = {name: values * sums["played"] for name, values in self.oracle.items()}
        where = {"suite": settings.source, "tasks": len(settings.tasks), "split": settings.split}
        names = {**where, "policy": policy, "condition": self.label, **condition}
        ours, best = (Recoveries.of_plans(each, settings) for each in (sums, oracle))
        return names | cells.measure(ours, best, settings.harm)


def _batch_policy(given: str | Path) -> BatchPolicy:
    policy = load_plan_policy(given)
    if not isinstance(policy, BatchPolicy):
        raise ValueError(
            f"{given} plays in chat: store its run with recov eval --out DIR, and give DIR"
        )
    return policy


def _spread_checkpoints(folder: Path) -> list[Path]:
    """A few of a run's checkpoints, closer together early on, where the policy changes most."""
    paths = sorted((folder / "checkpoints").glob("[0-9]*.zip"))
    if not paths:
        raise ValueError(f"{folder} has no checkpoints")
    picks = np.unique(np.geomspace(1, len(paths), _CHECKPOINTS).round().astype(int))
    return [paths[pick - 1] for pick in picks]


def _stored_cells(stored: dict[str, Any], run: Run) -> Iterator[Cell]:
    reports = run.result()
    if stored["command"] != "eval" or not is_complete(stored, run) or stored["exact"]:
        raise ValueError(
            f"{run.folder} must be a training run, or a complete run of sampled episodes"
        )
    if (suite := reports[0]["suite"]) is None:
        raise ValueError(f"the tasks of {run.folder} were a list, so the oracle cannot replay them")
    kept = {name: stored[name] for name in ("split", "noise", "budget", "effort", "harm", "gamma")}
    settings = Settings.of(**cast(EnvArguments, {"tasks": suite, **kept}))
    if settings.to_dict()["tasks_sha256"] != stored["tasks_sha256"]:
        raise ValueError(f"{suite} has changed since the run in {run.folder}")
    sample = Sample(settings, stored["seed"], range(stored["episodes"]))
    trial = _Trial(sample, "as stored")
    condition = {"noise": stored["noise"], "fault": None, "budget": stored["budget"]}
    for index, report in enumerate(reports):
        played = dataclasses.replace(sample, series=f"episodes/{index}")
        yield trial.cell(report["policy"], played.summed(played.stored(run))[0], condition)
