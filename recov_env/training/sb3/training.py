"""Training runs that are stored as they go and resume from a checkpoint, on one seed or several."""

import functools
import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from stable_baselines3.common.callbacks import BaseCallback

from recov_env._util.errors import whole_number
from recov_env._util.files import replacing
from recov_env._util.workers import Workers
from recov_env.envs.incident_settings import IncidentSettings
from recov_env.envs.sb3 import make_sb3_env
from recov_env.envs.settings import Settings
from recov_env.evaluation.incidents.evaluation import IncidentEvaluation
from recov_env.evaluation.plans.evaluation import PlanEvaluation
from recov_env.evaluation.report import BaseReport
from recov_env.evaluation.run_store import CURVE, Run, locked, open_run
from recov_env.policies.builtin import BUILT_IN
from recov_env.policies.sb3.loading import policy_of
from recov_env.training.sb3.callback import RegretCallback
from recov_env.training.sb3.held_out import HeldOutIncidents, HeldOutTasks, evaluation_settings
from recov_env.training.sb3.recipe import Recipe

_Progress = Callable[[int, int, float | None], object]  # steps done, steps in all, the latest ERR

_FILES = ("model.zip", "curve.png", "checkpoints")
_LAST_EPISODES, _LAST_SEED = 2000, 1  # incidents in the last reports; not those of the curve

_Arguments = Mapping[str, Any]  # of the env
Files = dict[str, bytes]  # a run's folder, as it travels to a worker and back


class _Examination(NamedTuple):
    """How a run ends: with reports on the model, on the oracle and on a fixed rule."""

    described: dict[str, Any]  # what the run is bound to
    reports: Callable[[Any, Run], Sequence[BaseReport]]  # of the model and the run


def train(
    recipe: Recipe,
    seed: int,
    arguments: Mapping[str, Any],
    out: Path | None = None,
    wandb: bool = False,
    progress: _Progress = lambda *_: None,
) -> tuple[Path, Sequence[BaseReport]]:
    """Trains or resumes a run. Gives its folder, and reports on the model, oracle and a rule."""
    seed = whole_number("seed", seed, 0, 2**31 - 1)
    torch.set_num_threads(1)  # faster for networks this small, and the same on any number of cores
    settings = recipe.settings(arguments)
    venv = make_sb3_env(recipe.n_envs, env_id=recipe.env_id, **settings.to_arguments())
    if isinstance(settings, IncidentSettings):
        examination = _on_incidents(recipe, seed, settings)
    else:
        examination = _on_plans(recipe, seed, settings)
    model = recipe.make_model(venv, seed)
    folder = out or _default_folder(recipe.algorithm, examination.described)
    total = _whole_rollouts(model, recipe.steps)

    with open_run(folder, "train", examination.described, _FILES) as run:
        callback = _StoringCallback(run, wandb, lambda done, err: progress(done, total, err))
        if callback.curve:
            model = _resume(recipe, _checkpoint(folder, callback.curve[-1]["env_steps"]), venv)
        # SB3 would seed the envs with seed, seed + 1, ..., so nearby seeds would share episodes.
        venv.seed(((seed + 1) << 32) + model.num_timesteps)
        callbacks = [callback, *[_RegretPower(recipe.regret_power)] * (recipe.regret_power != 1)]
        model.learn(total - model.num_timesteps, callbacks, reset_num_timesteps=False)
        _save(model, folder / "model.zip")
        reports = examination.reports(model, run)
        run.finish([report.to_dict() for report in reports])
    return folder, reports


def _on_plans(recipe: Recipe, seed: int, settings: Settings) -> _Examination:
    """The examination on plans: exact reports, on the test split."""
    evaluation = PlanEvaluation(evaluation_settings(settings))
    _ = evaluation.settings.engine  # building it refuses a task that is too large to solve
    described = {"recipe": recipe.described(), "seed": seed, **settings.to_dict()}
    env = {"env_id": recipe.env_id, "observation": settings.observation}
    others = [BUILT_IN[name] for name in HeldOutTasks.references]
    return _Examination(
        described | env,
        lambda model, _: evaluation.run([policy_of(model), *others]),
    )


def _on_incidents(recipe: Recipe, seed: int, settings: IncidentSettings) -> _Examination:
    evaluation = IncidentEvaluation(settings, _LAST_EPISODES, _LAST_SEED)
    others = HeldOutIncidents.references
    described = evaluation.described_as([recipe.algorithm, *others])
    described |= {"recipe": recipe.described(), "training_seed": seed}
    return _Examination(
        described,
        lambda model, run: evaluation.reports(list(map(evaluation.load, [model, *others])), run),
    )


class _RegretPower(BaseCallback):
    """Flattens the rewards that the learner is about to store, and not those that are logged.

    A duplicate can cost 30 and a needless wait 0.001, and the first would drown out the second.
    """

    def __init__(self, power: float) -> None:
        super().__init__()
        self._power = power

    def _on_step(self) -> bool:
        rewards = self.locals["rewards"]
        rewards[:] = -(abs(rewards) ** self._power)
        return True


class _StoringCallback(RegretCallback):
    """Saves a checkpoint with each point of the curve."""

    def __init__(self, run: Run, wandb: bool, progress: Callable[[int, float | None], object]):
        super().__init__(wandb=wandb, out=run.folder)
        self.curve = list(run.records(CURVE).values())
        self._run = run
        self._progress = progress

    def _measure(self) -> None:
        super()._measure()
        steps = self.model.num_timesteps
        _save(self.model, _checkpoint(self._run.folder, steps))  # first, so that each point has one
        self._run.add(CURVE, [(steps, self.curve[-1])])
        self._progress(steps, self.curve[-1]["err"])

    def _on_rollout_end(self) -> None:
        self._progress(self.model.num_timesteps, self.curve[-1]["err"])


def _default_folder(algorithm: str, described: dict[str, Any]) -> Path:
    digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()
    return Path("runs", f"{algorithm.lower()}-{digest[:8]}")


def _whole_rollouts(model: Any, steps: int) -> int:
    """The steps rounded down to whole rollouts, since SB3 would finish one past the limit."""
    per_env = model.train_freq.frequency if hasattr(model, "train_freq") else model.n_steps
    rollout = int(per_env * model.n_envs)
    return max(1, steps // rollout) * rollout


def _checkpoint(folder: Path, steps: float | None) -> Path:
    return folder / "checkpoints" / f"{steps:09}.zip"


def _save(model: Any, path: Path) -> None:
    with replacing(path) as scratch:
        model.save(scratch)


def _resume(recipe: Recipe, checkpoint: Path, venv: Any) -> Any:
    if not checkpoint.exists():
        raise ValueError(f"cannot resume: {checkpoint} is missing; choose another folder")
    model = recipe.algorithm_class().load(checkpoint, venv, device="cpu")
    if hasattr(model, "learning_starts"):  # the replay buffer is not saved: fill it again first
        model.learning_starts = model.num_timesteps + recipe.make_model(venv, 0).learning_starts
    return model


def train_seeds(
    recipe: Recipe, seeds: range, arguments: _Arguments, out: Path, wandb: bool, workers: Workers
) -> Iterator[BaseReport]:
    """The report on each seed's model, under the name of its folder."""
    folders = {seed: out / f"seed-{seed}" for seed in seeds}
    with locked(out):
        if not workers.is_parallel:
            for seed, folder in folders.items():
                _, (report, *_) = train(recipe, seed, arguments, folder, wandb)
                yield replace(report, policy=str(folder))
            return
        # The files are read here, as workers may lack them.
        resolved = recipe.settings(arguments).to_arguments()
        job = functools.partial(_train_away, recipe, resolved, wandb)
        results = workers.map(job, [(seed, _packed(folder)) for seed, folder in folders.items()])
        for folder, (files, report) in zip(folders.values(), results, strict=True):
            with locked(folder):
                _unpack(files, folder)
            yield replace(report, policy=str(folder))


def _train_away(
    recipe: Recipe, arguments: _Arguments, wandb: bool, item: tuple[int, Files]
) -> tuple[Files, BaseReport]:
    seed, files = item
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, f"seed-{seed}")
        _unpack(files, folder)
        _, (report, *_) = train(recipe, seed, arguments, folder, wandb)
        return _packed(folder), report


def _packed(folder: Path) -> Files:
    paths = [path for path in folder.rglob("[!.]*") if path.is_file() and not path.is_symlink()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _unpack(files: Files, folder: Path) -> None:
    """Writes a run's files in the order that the run does, so that one cut short can resume."""
    order = {"run.json": -1, "records.sqlite": 1, "result.json": 2}
    for name in sorted(files, key=lambda name: order.get(name, 0)):
        with replacing(folder / name) as scratch:
            scratch.write_bytes(files[name])
