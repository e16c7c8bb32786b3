"""`recov import`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recov_env._util.errors import printable
from recov_env.cli import options


def import_tasks(
    source: Annotated[
        str, Argument(metavar="FORMAT", help="auto, bfcl, api-bank, toolbench or openai.")
    ],
    path: Annotated[Path, Argument(metavar="PATH", help="A file, or a folder of them.")],
    out: Annotated[Path, Option(metavar="FILE", help="The task file to write.")],
    fallbacks: Annotated[float, Option(help="The share of tools that get a fallback.")] = 0.6,
    checks: Annotated[float, Option(help="The share of writes that get a check.")] = 0.8,
    seed: Annotated[int, Option(help="Decides which ones do.")] = 0,
    effect: Annotated[
        list[str] | None,
        Option(metavar="TOOL=EFFECT", help="Set a tool to read, write or idempotent. Repeatable."),
    ] = None,
    json: options.JsonFlag = False,
) -> None:
    """Turn a benchmark, or your own transcripts or traces, into a task file."""
    from recov_env.cli import display
    from recov_env.tasks.plans.importers.formats import import_to_file
    from recov_env.tasks.plans.importers.plans import Import

    options.refuse_overwriting(out, path)
    result = Import(fallbacks, checks, seed, options.pairs("--effect", effect, "TOOL=read"))
    summary = import_to_file(source, path, out, result)
    for note in result.notes:
        print(printable(note), file=sys.stderr)
    if json:
        display.print_json(summary)
        return
    for skipped in result.skipped:
        print(printable(f"Skipped {skipped}"), file=sys.stderr)
    for tool, guess in result.guessed.items():
        print(printable(f"Guessed from its name: --effect {tool}={guess}"), file=sys.stderr)
    print(
        "Wrote {tasks:,} tasks ({test_tasks:,} in the test split) with {steps:,} steps to {out}; "
        "skipped {0:,} records, and left out {dropped_calls:,} calls that were errors, thoughts or "
        "repeated reads.".format(len(result.skipped), **summary)
    )
