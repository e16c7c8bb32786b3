"""`recov pipeline`."""

from typing import Annotated, Any

from typer import Argument, Option

from recov_env._util.errors import printable
from recov_env.cli import options
from recov_env.core import defaults

_ITEMS = "generated, or a JSON Lines or CSV file of questions and answers."
_DIFFICULTY = "Operations in a generated problem."
_STAGES = "4, 3, or a .yaml file of your own stages."
_EXPERIMENTS = "dose, blanking, inspector, interaction, direct or placement. Repeatable."
_SKIPS_SHOWN = 10


def pipeline(
    agent: Annotated[str, Argument(help="A .yaml language model, or symbolic.")] = "symbolic",
    items: Annotated[str, Option(help=_ITEMS)] = defaults.ITEMS,
    count: Annotated[int, Option(help="Items in each arm.")] = 120,
    difficulty: Annotated[int, Option(help=_DIFFICULTY)] = defaults.DIFFICULTY,
    experiment: Annotated[list[str] | None, Option(help=_EXPERIMENTS, show_default="all")] = None,
    stages: Annotated[str, Option(help=_STAGES)] = str(defaults.STAGES),
    fault: Annotated[str, Option(help="quantity, omission, or a .py file.")] = defaults.CORRUPTION,
    seed: options.Seed = 0,
    out: options.Out = None,
    wandb: options.Wandb = False,
    json: options.JsonFlag = False,
) -> None:
    """Measure what an upstream fault costs a pipeline of agents, and where to re-ground."""
    from recov_env.cli import display
    from recov_env.studies.pipeline.study import Study

    roles = int(stages) if stages.isdecimal() else stages
    with display.progress_bar() as bar:
        study = Study(agent, items, count, difficulty, roles, fault, seed)
        job = bar.add_task("calls of this stage", total=None)
        result = study.run(
            experiment, out, wandb, lambda n, of: bar.update(job, completed=n, total=of)
        )
    if json:
        display.print_json(result)
    else:
        _print_study(result)


def _print_study(result: dict[str, Any]) -> None:
    from recov_env.cli import display

    console = display.open_console()
    console.print(
        f"{printable(result['agent'])}: {result['items']:,} items an arm, and {result['calls']:,} "
        f"distinct calls.\nItems skipped: {len(result['skipped']):,}. With nothing to corrupt: "
        f"{result['nothing_to_corrupt']:,}. Empty replies: {result['empty_replies']:,}. "
        f"Calls lost: {sum(result['lost_calls'].values()):,}."
    )
    for skipped in result["skipped"][:_SKIPS_SHOWN]:
        console.print(printable(f"Skipped {skipped}"))
    table = display.plain_table("contrast", "items", "effect [95%]", "p (Holm)", "extra tokens")
    for found in result["experiments"].values():
        for row in found["contrasts"]:
            effect = display.estimate(row["effect"], row["effect_ci"], "+.3f")
            tokens = "-" if row["extra_tokens"] is None else f"{row['extra_tokens']:+.1f}"
            name, p = printable(row["contrast"]), f"{row['p_holm']:.2g}"
            table.add_row(name, str(row["items"]), effect, p, tokens)
        table.add_section()
    console.print(table)
    for name, found in result["experiments"].items():
        points = [p for p in found.get("curve", ()) if p["retention"] is not None]
        if listed := ", ".join(f"{point['x']:g}: {point['retention']:.2f}" for point in points):
            console.print(f"Matched retention in {name}, by {found['x']}: {listed}")
    if result["caveat"]:
        console.print(result["caveat"], style="dim")
    console.print(printable(result["advice"]), style="bold")
