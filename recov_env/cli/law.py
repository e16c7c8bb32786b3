"""`recov law`."""

from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument, Option

from recov_env._util.errors import printable
from recov_env._util.workers import Workers
from recov_env.cli import options

_POLICIES = (
    "Policies as for eval, a training run for its checkpoints, or a stored run of eval or live, "
    "such as a language model's. `built-ins` stands for the default ten."
)


@options.shared(without=["gamma"])
def law(
    policies: Annotated[list[str] | None, Argument(metavar="[POLICY]...", help=_POLICIES)] = None,
    tasks: Annotated[
        list[str] | None,
        Option(help="A suite or task file. Repeatable.", show_default="all suites"),
    ] = None,
    split: options.SplitOption = "all",
    noise: Annotated[list[float] | None, Option(help="A level. Repeatable.")] = None,
    fault: Annotated[list[str] | None, Option(help="mixed, or one kind alone. Repeatable.")] = None,
    budget: Annotated[list[int] | None, Option(help="Units an episode. Repeatable.")] = None,
    *,
    arguments: options.Env,
    episodes: Annotated[int, Option(help="Episodes for each cell.")] = 5000,
    seed: options.Seed = 0,
    out: options.Out = None,
    resume: options.Resume = False,
    pool: Workers,
    json: options.JsonFlag = False,
) -> None:
    """Test whether the Efficiency Score predicts post-failure regret to within 0.05."""
    from recov_env.cli import display
    from recov_env.studies.law.sweep import Sweep, conditions

    grid = conditions(noise or (), fault or (), budget or ())
    sweep = Sweep(tasks or (), arguments | {"split": split}, grid, episodes, seed, resume)
    with display.progress_bar() as bar:
        for policy in policies or ["built-ins"]:
            sweep.add_policy(policy)
        job = bar.add_task("cells", total=len(sweep))
        cells = sweep.run(out, pool, lambda count: bar.advance(job, count))
    if json:
        display.print_json(cells)
    else:
        _print_verdicts(cells)


def _print_verdicts(cells: Sequence[dict[str, Any]]) -> None:
    from recov_env.cli import display
    from recov_env.studies.law.cells import CAVEAT, TOLERANCE, by_benchmark, by_policy, verdict

    console = display.open_console()
    console.print(f"The law holds where |observed − (ES of the oracle − ES)| ≤ {TOLERANCE}.\n")
    for title, group in by_benchmark(cells).items():
        whole = verdict(title, group)
        untested = f", and {whole.no_faults} met no fault" if whole.no_faults else ""
        summary = f"holds in {whole.holds} cells and breaks in {whole.breaks}{untested}"
        console.print(printable(f"{title}: {summary}"), style="bold")
        console.print(f"1 − ES, which needs no oracle, is as close in {whole.oracle_free_holds}.")
        table = display.plain_table("policy", "holds", "worst residual", "at", "main source")
        for each in by_policy(group):
            worst = (
                (f"{each.worst['residual']:+.3f}", each.worst["condition"]) if each.worst else "--"
            )
            held = f"{each.holds}/{each.cells}"
            table.add_row(printable(each.name), held, *worst, each.main_source or "-")
        console.print(table)
    console.print(CAVEAT)
