"""`recov train`."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from recov_env._util import tracking
from recov_env._util.errors import require, whole_number
from recov_env._util.workers import Workers
from recov_env.cli import options
from recov_env.cli.options import RECIPE
from recov_env.core import defaults

if TYPE_CHECKING:
    from rich.progress import Progress


@options.shared()
def train(
    recipe: Annotated[
        Path | None, Argument(help="A recipe file, as in baselines/.", show_default="PPO's")
    ] = None,
    steps: Annotated[int | None, Option(help="Environment steps.", show_default=RECIPE)] = None,
    seed: options.Seed = 0,
    seeds: Annotated[int, Option(help="Train this many seeds, from --seed on.")] = 1,
    *,
    env_id: Annotated[
        str | None, Option(help=", ".join(defaults.NUMERIC_ENV_IDS) + ".", show_default=RECIPE)
    ] = None,
    tasks: options.EnvTasks = None,
    observation: options.ObservationOption = None,
    noise: options.EnvNoise = None,
    harm: options.EnvHarm = None,
    arguments: options.Env,
    tool: options.ToolOption = None,
    deadline: options.Deadline = None,
    gamma: Annotated[
        float | None, Option(help="The discount, for env and learner.", show_default=RECIPE)
    ] = None,
    reward: Annotated[str | None, Option(help="return or regret.", show_default=RECIPE)] = None,
    out: options.Out = None,
    wandb: options.Wandb = False,
    pool: Workers,
    json: options.JsonFlag = False,
) -> None:
    """Train with Stable-Baselines3, and save the model, checkpoints and the learning curve."""
    require("train", "stable_baselines3", "sb3_contrib")
    tracking.check_wandb(wandb)
    from recov_env.cli import display, results
    from recov_env.envs.incident_settings import VERSIONS
    from recov_env.evaluation.comparing import aggregate
    from recov_env.training.sb3 import training
    from recov_env.training.sb3.recipe import DEFAULT_RECIPE, INCIDENT_RECIPE, Recipe
    from recov_env.training.sb3.training import train_seeds

    usual = INCIDENT_RECIPE if tool or env_id in VERSIONS else DEFAULT_RECIPE
    chosen = Recipe.read(recipe or usual).changed(
        steps=steps, gamma=gamma, reward=reward, env_id=env_id, observation=observation
    )
    split = None if arguments["split"] == "train" else arguments["split"]
    arguments = options.for_either_env(
        arguments, noise, tool, tasks=tasks, split=split, harm=harm, deadline=deadline
    )
    reports: Sequence[Any]
    whole_number("seeds", seeds, 1, 10_000)
    if (seeds == 1 and pool.is_parallel) or (seeds > 1 and out is None):
        raise ValueError("--seeds needs --out, and --workers and --ray need --seeds of 2 or more")
    with display.progress_bar() as bar:
        if seeds == 1 or out is None:
            progress = _progress(bar, chosen.algorithm)
            out, reports = training.train(chosen, seed, arguments, out, wandb, progress)
        else:
            trained = train_seeds(chosen, range(seed, seed + seeds), arguments, out, wandb, pool)
            reports = list(bar.track(trained, seeds, description=chosen.algorithm))
    mean = aggregate(reports) if seeds > 1 else None
    if json:
        result = {"out": str(out), "reports": [report.to_dict() for report in reports]}
        display.print_json(result | ({"mean": mean.to_dict()} if mean else {}))
    elif mean:
        results.print_reports(reports, [mean])
    else:
        results.print_reports(reports)
        print(f"\nModel: {out / 'model.zip'}\nCurve: {out / 'curve.png'}")


def _progress(bar: "Progress", algorithm: str) -> Callable[[int, int, float | None], None]:
    """Moves the bar or, where there is no terminal, prints a line for each new ERR."""
    job, latest = bar.add_task(algorithm, total=None), [""]

    def progress(done: int, total: int, err: float | None) -> None:
        label = f"{algorithm}, ERR {err:.4f}"
        bar.update(job, description=label, completed=done, total=total)
        if bar.disable and label != latest[0]:
            print(f"{done:>11,} of {total:,} steps: {label}", file=sys.stderr)
        latest[0] = label

    return progress
