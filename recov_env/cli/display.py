"""Results on standard output, and progress on standard error."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from recov_env.cli.streams import output_to_stderr


def open_console(stderr: bool = False) -> Console:
    """A console with no markup, so that users' text stays text. A pipe's lines are 200 wide."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 200
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, where whatever a policy or a library prints goes meanwhile."""
    console = open_console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    # In older releases of Rich, even a disabled bar ends by printing a blank line.
    with output_to_stderr(), nullcontext() if bar.disable else bar:
        yield bar


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def plain_table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for title in others:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def estimate(
    value: float | None, interval: Sequence[float] | None, form: str, between: str = " "
) -> str:
    if value is None or interval is None:
        return "-"
    return f"{value:{form}}{between}[{interval[0]:{form}}, {interval[1]:{form}}]"
