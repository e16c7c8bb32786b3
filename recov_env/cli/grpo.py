"""`recov grpo`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from recov_env._util import tracking
from recov_env.cli import options
from recov_env.cli.options import RECIPE

if TYPE_CHECKING:
    from recov_env.training.grpo.training import Objective
    from recov_env.training.recipes import GrpoRecipe


@options.shared(without=["split"])
def grpo(
    recipe: Annotated[
        Path | None, Option(metavar="FILE", help="A YAML file of settings; see docs/training.md.")
    ] = None,
    model: Annotated[str | None, Option(help="A causal model.", show_default=RECIPE)] = None,
    mode: Annotated[
        str | None,
        Option(
            help="decision for single decisions; prompted or native for whole episodes.",
            show_default=RECIPE,
        ),
    ] = None,
    tools: Annotated[
        str | None,
        Option(metavar="SUITE", help="A live suite, for whole episodes on real tools."),
    ] = None,
    steps: Annotated[int | None, Option(help="Updates.", show_default=RECIPE)] = None,
    batch_size: Annotated[int | None, Option(help="Prompts.", show_default=RECIPE)] = None,
    group_size: Annotated[int | None, Option(help="Replies to each.", show_default=RECIPE)] = None,
    start: Annotated[
        Path | None, Option(metavar="DIR", help="Carry on from this run's adapter.")
    ] = None,
    *,
    tasks: options.EnvTasks = None,
    noise: options.EnvNoise = None,
    harm: options.EnvHarm = None,
    arguments: options.Env,
    cpu: Annotated[bool, Option("--cpu", help="Stay on the CPU, even if there is a GPU.")] = False,
    seed: options.Seed = 0,
    out: Annotated[
        Path, Option(metavar="DIR", help="Store the run here. The same command resumes it.")
    ] = Path("runs", "grpo"),
    wandb: options.Wandb = False,
    json: options.JsonFlag = False,
) -> None:
    """Train a language model by GRPO on the train split, with minus the regret as its reward."""
    from recov_env.cli import display
    from recov_env.training.grpo.arguments import require_trl
    from recov_env.training.recipes import GrpoRecipe

    require_trl()
    tracking.check_wandb(wandb)
    chosen = (GrpoRecipe.read(recipe) if recipe else GrpoRecipe()).changed(
        model=model,
        mode=mode,
        tools=tools,
        steps=steps,
        batch_size=batch_size,
        group_size=group_size,
    )
    given = options.for_either_env(arguments, noise, None, tasks=tasks, harm=harm)
    with display.progress_bar() as bar:
        from recov_env.training.grpo.training import on_plans, train  # transformers may print

        objective = (_on_live_tools if chosen.tools else on_plans)(chosen, given, seed)
        job = bar.add_task("training", total=chosen.steps)

        def progress(point: dict[str, Any]) -> None:
            step, regret = point["step"], f"regret {point['regret']:.3f}"
            bar.update(job, description=regret, completed=step)
            if bar.disable and step % chosen.checkpoint_steps == 0:
                print(f"step {step:,} of {chosen.steps:,}: {regret}", file=sys.stderr)

        summary = train(chosen, objective, out, seed, cpu, wandb, progress, start)
    if json:
        display.print_json(summary)
    else:
        print(f"The policy is {summary['policy']}, and the model before it {summary['untuned']}")


def _on_live_tools(recipe: "GrpoRecipe", arguments: options.Env, seed: int) -> "Objective":
    from recov_env.core import defaults
    from recov_env.core.noise import load_noise
    from recov_env.integrations.trl import trainer_arguments
    from recov_env.training.grpo.training import Objective

    for name in arguments.keys() - {"noise", "harm"}:
        raise ValueError(f"--{name} is for tasks with a plan, and not for a live suite")
    own = {"inject": recipe.inject, "max_replies": recipe.max_replies, "priors": recipe.priors}
    task = trainer_arguments(recipe.tools, recipe.prompts, seed, **own, **arguments)
    noise = load_noise(arguments.get("noise", defaults.NOISE)).to_dict(())
    return Objective(task, {"env_id": defaults.LIVE_ENV_ID, **arguments, "noise": noise})
