"""`evaluate`: from policies to reports, by way of a stored run if one is asked for."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from recov_env import tracking
from recov_env.agents.actor import Actor
from recov_env.agents.loading import load_actor
from recov_env.errors import checked_seed, whole_number
from recov_env.evaluation import exact as exact_evaluation
from recov_env.evaluation import tally
from recov_env.evaluation.metrics import METRICS
from recov_env.evaluation.report import Report, make_report
from recov_env.evaluation.sampling import Episodes, play
from recov_env.files import StrPath
from recov_env.runs import Run, open_run
from recov_env.settings import EnvArguments, Settings

Progress = Callable[[int], object]  # told how many more episodes are done

_BATCH = 1024  # episodes tallied together
_STORED_AT_ONCE = 32  # at least, so that commits do not dominate


def evaluate(
    policy: Any,
    *,
    episodes: int = 1000,
    seed: int = 0,
    exact: bool = False,
    out: StrPath | None = None,
    wandb: bool | str = False,
    **arguments: Unpack[EnvArguments],
) -> Report:
    """Measure a policy's regret and recovery, by default on the test split.

    `policy` is a built-in's name, an SB3 model, a callable from observation to action, or the path
    of a saved model or a .py file. `exact` computes expectations and plays no episodes. `out` is a
    folder that stores the run as it goes, and from which the same call resumes. `wandb` is True or
    a project's name. The other arguments are the environment's.
    """
    evaluation = Evaluation.of(episodes, seed, exact, arguments)
    (report,) = evaluation.run([load_actor(policy)], out, wandb)
    for warning in report.warnings:
        warnings.warn(warning, stacklevel=2)
    return report


@dataclass(frozen=True)
class Evaluation:
    """The episodes on which policies are measured."""

    settings: Settings
    episodes: int = 0  # 0 for exact evaluation
    seed: int = 0

    @classmethod
    def of(cls, episodes: int, seed: int, exact: bool, arguments: EnvArguments) -> "Evaluation":
        if not isinstance(exact, bool):
            raise TypeError(f"exact must be True or False, not {exact!r}")
        episodes, seed = whole_number("episodes", episodes, 1), checked_seed(seed)
        settings = Settings.of(**(EnvArguments(split="test") | arguments))
        return cls(settings) if exact else cls(settings, episodes, seed)

    def run(
        self,
        actors: Sequence[Actor],
        out: StrPath | None = None,
        wandb: bool | str = False,
        progress: Progress = lambda _: None,
    ) -> list[Report]:
        tracking.check_wandb(wandb)
        self._check(actors)
        stored = nullcontext() if out is None else open_run(out, "eval", self._described(actors))
        with stored as run:
            reports = [
                self.report(actor, run, f"episodes/{index}", progress)
                for index, actor in enumerate(actors)
            ]
            if run is not None:
                run.finish([report.to_dict() for report in reports])
        if wandb:
            folder = None if out is None else Path(out)
            with tracking.wandb_run(wandb, "eval", self._described(actors), folder) as tracker:
                _log(tracker, reports)
        return reports

    def _check(self, actors: Sequence[Actor]) -> None:
        """Refuse what cannot work before a folder is bound to it."""
        assert self.settings.engine
        if not self.episodes:
            for actor in actors:
                exact_evaluation.require_small_memory(actor)

    def _described(self, actors: Sequence[Actor]) -> dict[str, Any]:
        return {
            "policies": [actor.identity() for actor in actors],
            "exact": not self.episodes,
            "episodes": self.episodes,
            "seed": self.seed,
            **self.settings.to_dict(),
        }

    def report(
        self,
        actor: Actor,
        run: Run | None = None,
        series: str = "",
        progress: Progress = lambda _: None,
    ) -> Report:
        if not self.episodes:
            sums, breakdown = exact_evaluation.expected_sums(self.settings.engine, actor)
            progress(1)
            return make_report(actor.name, self.settings, None, sums, breakdown)
        parts, breakdown = [], tally.Breakdown()
        for numbers in _chunks(range(self.episodes), _BATCH):
            batch = Episodes.join(list(self._episodes(actor, numbers, run, series, progress)))
            weights = batch.weights(self.settings.gamma)
            parts.append(batch.sums(weights))
            breakdown.add(batch.turns, weights)
        sums = {name: np.concatenate([part[name] for part in parts]) for name in tally.SUMS}
        return make_report(actor.name, self.settings, self.seed, sums, breakdown)

    def _episodes(
        self, actor: Actor, numbers: range, run: Run | None, series: str, progress: Progress
    ) -> Iterator[Episodes]:
        """These episodes in order: read from the run where it has them, or played and stored."""
        for group in _chunks(numbers, max(actor.width, _STORED_AT_ONCE)):
            if run is not None and (stored := run.records(series, group)):
                episodes = Episodes.from_records(list(stored.values()), self.settings)
            else:
                engine, parts = self.settings.engine, _chunks(group, actor.width)
                episodes = Episodes.join([play(engine, actor, self.seed, part) for part in parts])
                if run is not None:
                    run.add(series, zip(group, episodes.to_records(self.settings), strict=True))
            progress(len(group))
            yield episodes


def _chunks(numbers: range, size: int) -> Iterator[range]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))


def _log(tracker: Any, reports: Sequence[Report]) -> None:
    for report in reports:
        prefix = "" if len(reports) == 1 else f"{report.policy}/"
        values = {prefix + name: getattr(report, name) for name in METRICS}
        tracker.log({name: value for name, value in values.items() if value is not None})
