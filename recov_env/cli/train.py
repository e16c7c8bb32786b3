"""`recov train`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recov_env import tracking
from recov_env.cli import options
from recov_env.errors import require

_RECIPE = "the recipe's"


def train(
    recipe: Annotated[
        Path | None, Argument(help="A recipe file, as in baselines/.", show_default="PPO's")
    ] = None,
    steps: Annotated[int | None, Option(help="Environment steps.", show_default=_RECIPE)] = None,
    seed: options.Seed = 0,
    tasks: options.Tasks = "controlled",
    split: options.Split = "train",
    noise: options.Noise = "0.3",
    budget: options.Budget = None,
    effort: options.Effort = 0.5,
    harm: options.Harm = 1.0,
    gamma: Annotated[
        float | None, Option(help="The discount, for env and learner.", show_default=_RECIPE)
    ] = None,
    reward: Annotated[str | None, Option(help="return or regret.", show_default=_RECIPE)] = None,
    out: options.Out = None,
    wandb: options.Wandb = False,
    json: options.Json = False,
) -> None:
    """Train with Stable-Baselines3, and save the model, checkpoints and the learning curve."""
    require("train", "stable_baselines3", "sb3_contrib")
    tracking.check_wandb(wandb)
    from recov_env.cli import display
    from recov_env.training import training
    from recov_env.training.recipe import DEFAULT_RECIPE, Recipe

    given = {"steps": steps, "gamma": gamma, "reward": reward}
    changes = {name: value for name, value in given.items() if value is not None}
    chosen = Recipe.parse(Recipe.read(recipe or DEFAULT_RECIPE).model_dump() | changes, "options")
    arguments = options.env_arguments(
        noise, tasks=tasks, split=split, budget=budget, effort=effort, harm=harm
    )
    with display.progress_bar() as bar:
        job = bar.add_task(chosen.algorithm, total=None)
        latest = [""]

        def progress(done: int, total: int, err: float | None) -> None:
            label = f"{chosen.algorithm}, ERR {err:.4f}"
            bar.update(job, description=label, completed=done, total=total)
            if bar.disable and label != latest[0]:
                print(f"{done:>11,} of {total:,} steps: {label}", file=sys.stderr)
            latest[0] = label

        folder, reports = training.train(chosen, seed, arguments, out, wandb, progress)
    if json:
        display.print_json({"out": str(folder), "reports": [each.to_dict() for each in reports]})
    else:
        display.print_reports(reports)
        print(f"\nModel: {folder / 'model.zip'}\nCurve: {folder / 'curve.png'}")
