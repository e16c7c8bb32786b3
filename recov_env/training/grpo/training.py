"""A GRPO run that is stored as it goes, and resumes from its latest checkpoint."""

import math
import shutil
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import transformers

from recov_env._util import tracking
from recov_env._util.errors import whole_number
from recov_env._util.files import replacing
from recov_env.core import defaults
from recov_env.envs.settings import EnvArguments, Settings
from recov_env.evaluation.run_store import CURVE, Run, open_run
from recov_env.policies.llm import config
from recov_env.training import adapters
from recov_env.training.grpo.arguments import trl_arguments
from recov_env.training.grpo.trainer import load, trainer_for
from recov_env.training.recipes import GrpoRecipe

_StepLog = dict[str, Any]

_FILES = ("adapter", "policy.yaml", "untuned.yaml", "checkpoints")
_ADAPTER = ("adapter_config.json", "adapter_model.safetensors")
_LIVE_METRICS = "live/payoff", "live/is_success", "live/duplicates", "live/cut_off"
_LOGGED = "entropy", "grad_norm", "learning_rate", "cut_off", *_LIVE_METRICS  # of what TRL reports


class Objective(NamedTuple):
    """What a run trains on."""

    task: dict[str, Any]  # GRPOTrainer's arguments for the dataset and the reward
    described: dict[str, Any]  # the environment's settings, to which a stored run is bound


def on_plans(recipe: GrpoRecipe, arguments: EnvArguments, seed: int = 0) -> Objective:
    arguments = EnvArguments(tasks=defaults.CHAT_TASKS) | arguments
    task = trl_arguments(
        recipe.mode, recipe.prompts, seed, recipe.prompt, recipe.confined, **arguments
    )
    return Objective(task, Settings.of(**arguments).to_dict())


def train(
    recipe: GrpoRecipe,
    objective: Objective,
    out: Path,
    seed: int = 0,
    cpu: bool = False,
    wandb: bool = False,
    progress: Callable[[_StepLog], object] = lambda _: None,
    start: Path | None = None,
) -> dict[str, Any]:
    """Writes the adapter and two policy files in `out`, and gives a summary.

    `start` is the folder of an earlier fine-tune or GRPO run, whose adapter this carries on from.
    """
    seed = whole_number("seed", seed, 0, 2**31 - 1)
    described = {"recipe": recipe.described(), "seed": seed, **objective.described}
    if start:
        described["start_sha256"] = _checked_start(start, recipe)
    loaded = load(recipe)  # first, so that a wrong model leaves no run behind
    with open_run(out, "grpo", described, _FILES) as run:
        trainer = trainer_for(recipe, loaded, objective.task, out / "checkpoints", seed, cpu)
        if start:
            adapters.load_into(trainer.model, start / "adapter")
        tracked = tracking.wandb_run(True, "grpo", described, out) if wandb else nullcontext()
        with tracked as tracker:

            def show(point: _StepLog) -> None:
                if tracker:
                    tracker.log(point)
                progress(point)

            if tracker:
                tracker.define_metric("*", step_metric="step")
            last = _learn(trainer, run, show)
        for name in _ADAPTER:
            with replacing(out / "adapter" / name) as scratch:
                shutil.copyfile(_checkpoint(run, recipe.steps) / name, scratch)
        _write_policies(out, recipe, start)
        files = {name: str(out / f"{name}.yaml") for name in ("policy", "untuned")}
        summary = {**files, "mode": recipe.mode, **last}
        run.finish(summary)
    return summary


def _checked_start(start: Path, recipe: GrpoRecipe) -> str:
    """The digest of its adapter, if that was taught on the prompts that this run will show."""
    taught = config.LlmConfig.read(start / "policy.yaml")
    if taught.agent != "plain":
        raise ValueError(
            f"{start} was tuned to write diagnoses, which GRPO's prompts do not ask for: "
            "start from a fine-tune on data with --no-diagnoses"
        )
    if taught.mode != recipe.mode or (taught.mode == "decision" and taught.prompt != recipe.prompt):
        raise ValueError(f"{start} was tuned for another mode or prompt than this recipe's")
    return adapters.digest_if_fitting(start / "adapter", recipe)


def _learn(trainer: Any, run: Run, show: Callable[[_StepLog], None]) -> _StepLog:
    """Shows each step, beginning with those that are already stored, and gives the last."""
    recorder = _Recorder(run, show)
    for point in recorder.points:
        show(point)
    stored = len(recorder.points)
    if stored and not (_checkpoint(run, stored) / _ADAPTER[1]).is_file():
        raise ValueError(
            f"cannot resume: {_checkpoint(run, stored)} is missing; choose another folder"
        )
    if stored < trainer.args.max_steps:
        trainer.add_callback(recorder)
        trainer.train(resume_from_checkpoint=str(_checkpoint(run, stored)) if stored else None)
    return recorder.points[-1]


class _Recorder(transformers.TrainerCallback):
    """Stores steps once their checkpoint is whole, so that a torn one is never resumed from."""

    def __init__(self, run: Run, show: Callable[[_StepLog], None]) -> None:
        self.points: list[_StepLog] = list(run.records(CURVE).values())
        self._run, self._show, self._stored = run, show, len(self.points)

    def on_log(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        logs, step = more["logs"], state.global_step
        if "reward" not in logs:  # the closing summary
            return
        if not math.isfinite(logs["grad_norm"]):
            raise ValueError(f"training diverged at step {step}; lower the learning_rate")
        logged = {name.removeprefix("live/"): logs[name] for name in _LOGGED if name in logs}
        self.points.append({"step": step, "regret": 0.0 - logs["reward"], **logged})
        self._show(self.points[-1])

    def on_save(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        self._run.add(CURVE, [(point["step"], point) for point in self.points[self._stored :]])
        self._stored = len(self.points)


def _checkpoint(run: Run, step: int) -> Path:
    return run.folder / "checkpoints" / f"checkpoint-{step}"


def _write_policies(out: Path, recipe: GrpoRecipe, start: Path | None) -> None:
    fields: dict[str, object] = {"mode": recipe.mode}
    if recipe.mode == "decision":
        fields |= {"prompt": recipe.prompt, "concurrency": 32}
    else:
        fields |= {"max_tokens": recipe.max_tokens, "score_cut_replies": True}
    if recipe.tools:
        fields["max_replies"] = recipe.max_replies
    before = {"adapter": str(start.resolve() / "adapter")} if start else {}
    adapters.write_policy(out / "policy.yaml", recipe, fields | {"adapter": "adapter"})
    adapters.write_policy(out / "untuned.yaml", recipe, fields | before)
