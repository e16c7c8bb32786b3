"""`recov fit`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from recov_env._util.errors import printable
from recov_env.cli import options

if TYPE_CHECKING:
    from rich.table import Table

_ROWS_SHOWN, _TOOLS_SHOWN = 10, 30
_FOR_PLANS = "outage_waits", "retry_after"
# What each row is a share of. A point of [seconds, share] fills in its seconds.
_MEANINGS: dict[str, Sequence[str]] = {
    "opaque": ["glitch, auth and schema errors that hide their cause"],
    "hinted": ["rate limits with a Retry-After"],
    "outage_seconds": ["outages over within {:g} s"],
    "retry_after_seconds": ["rate limits that last {:g} s"],
    "repeats": [f"glitches and timeouts that fail {n} retries" for n in ("0", "1", "2 or more")],
    "outage_waits": [f"outages that last {n} waits" for n in (0, 1, 2, 3, "over 3")],
    "retry_after": [f"rate limits that last {n} waits" for n in (1, 2, "3 or more")],
}


def fit(
    logs: Annotated[
        list[Path],
        Argument(metavar="LOG...", help="Files or folders of tool calls, traces or transcripts."),
    ],
    out: Annotated[Path | None, Option(metavar="FILE", help="The noise file to write.")] = None,
    base: Annotated[str, Option(help="Noise that gives what a log cannot show.")] = "{}",
    wait_seconds: options.WaitSeconds = None,
    window: Annotated[
        float, Option(help="With no request ids, the most seconds from a failure to its retry.")
    ] = 120,
    column: Annotated[
        list[str] | None, Option(metavar="FIELD=NAME", help="Name a column, as in tool=op.")
    ] = None,
    time_format: Annotated[str | None, Option(help="For strptime.", show_default="ISO")] = None,
    rules: Annotated[
        Path | None, Option(metavar="FILE", help="Your own rules for classifying errors.")
    ] = None,
    json: options.JsonFlag = False,
) -> None:
    """Estimate a noise profile, overall and for each tool, from a log of tool calls."""
    from recov_env.cli import display
    from recov_env.core.noise import load_noise, write_noise
    from recov_env.logs.fitting.profile import fit_profile

    options.refuse_overwriting(out, *logs, base, rules)
    noise = load_noise(options.parse_noise(base))
    columns = options.pairs("--column", column, "tool=op")
    result = fit_profile(logs, noise, wait_seconds, window, columns, time_format, rules)
    if out:
        write_noise(out, result["noise"])
    if json:
        display.print_json(result)
    else:
        _print_fit(result, out)


def _print_fit(result: dict[str, Any], out: Path | None) -> None:
    from recov_env.cli import display

    console, noise = display.open_console(), result["noise"]
    console.print(
        "{rows:,} rows: {first_calls:,} first calls, {retries:,} retries, and {unclassified:,} "
        "that could not be classified.".format(**result)
    )
    if columns := result["columns"]:
        sources = ", ".join(f"{field} from {name!r}" for field, name in columns.items())
        console.print(printable(f"Read {sources}."))
    console.print(_parameters(result, [n for n in result["intervals"] if n not in _FOR_PLANS]))
    table = display.plain_table("tool", "first calls", "fault rate", "commonest", "its rate [95%]")
    worst_first = sorted(result["tools"].items(), key=lambda item: _weight(item[1]), reverse=True)
    for tool, own in worst_first[:_TOOLS_SHOWN]:
        rates, name = own["rates"], printable(tool) + ("" if tool in noise["tools"] else " *")
        kind = max(rates, key=rates.get)
        worst = display.estimate(rates[kind], own["intervals"][kind], ".3f")
        commonest = (kind, worst) if rates[kind] else ("", "")
        table.add_row(name, f"{own['first_calls']:,}", f"{sum(rates.values()):.3f}", *commonest)
    console.print(table)
    if others := len(worst_first[_TOOLS_SHOWN:]):
        console.print(f"--json has the {others:,} other tools, which have fewer faults.")
    if result["tools"].keys() - noise["tools"]:
        console.print("* Too few calls for rates of its own, so it gets the general ones.")
    if for_plans := [name for name in _FOR_PLANS if name in result["intervals"]]:
        console.print(f"For the plan model, where one wait is {noise['wait_seconds']:g} s:")
        console.print(_parameters(result, for_plans))
    for name, left in result["left_at_default"].items():
        value = left["value"] if isinstance(left["value"], float) else "its default"
        console.print(f"Left at {value}: {name}, since {left['why']}.")
    for line in (*result["notes"], *result["unclassified_rows"][:_ROWS_SHOWN]):
        console.print(printable(f"{'Note' if line in result['notes'] else 'Unclassified'}: {line}"))
    if out:
        command = shlex.join(["recov", "advise", "--noise", str(out), "--per-tool"])
        print(printable(f"Next, for each tool's retry schedule: {command}"))
    else:
        print("--out FILE saves the profile.")


def _weight(tool: dict[str, Any]) -> tuple[float, int]:
    """A tool's place in the table: by its faults, and then by its calls."""
    return sum(tool["rates"].values()) * tool["first_calls"], tool["first_calls"]


def _parameters(result: dict[str, Any], names: Sequence[str]) -> "Table":
    from recov_env.cli import display

    table = display.plain_table("parameter", "the share of", "estimate [95%]")
    for name in names:
        values, intervals = result["noise"][name], result["intervals"][name]
        if not isinstance(values, list):
            values, intervals = [values], [intervals]
        meanings = _MEANINGS.get(name, ["first calls"])
        for place, (value, interval) in enumerate(zip(values, intervals, strict=True)):
            *seconds, share = value if isinstance(value, list) else [value]
            meaning = meanings[min(place, len(meanings) - 1)].format(*seconds)
            table.add_row(name, meaning, display.estimate(share, interval, ".4f"))
    return table
