"""`recov fit`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recov_env._util.errors import printable
from recov_env.cli import options

_ROWS_SHOWN, _TOOLS_SHOWN = 10, 30


def fit(
    log: Annotated[Path, Argument(metavar="LOG", help="Tool calls, traces or transcripts.")],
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
    json: options.Json = False,
) -> None:
    """Estimate a noise profile, overall and for each tool, from a log of tool calls."""
    from recov_env.cli import display
    from recov_env.core.noise_files import load_noise, write_noise
    from recov_env.live.fitting.profile import fit_profile

    options.refuse_overwriting(out, log, base, rules)
    noise = load_noise(options.parse_noise(base))
    columns = options.pairs("--column", column, "tool=op")
    result = fit_profile(log, noise, wait_seconds, window, columns, time_format, rules)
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
    table = display.plain_table("parameter", "estimate [95%]")
    for name, interval in result["intervals"].items():
        is_list = isinstance(noise[name], list)
        pairs = zip(noise[name], interval, strict=True) if is_list else [(noise[name], interval)]
        table.add_row(name, "\n".join(_estimate(*pair) for pair in pairs))
    console.print(table)
    table = display.plain_table("tool", "first calls", "fault rate", "commonest", "its rate [95%]")
    busiest = sorted(result["tools"].items(), key=lambda item: -item[1]["first_calls"])
    for tool, own in busiest[:_TOOLS_SHOWN]:
        rates, name = own["rates"], printable(tool) + ("" if tool in noise["tools"] else " *")
        kind = max(rates, key=rates.get)
        worst = display.estimate(rates[kind], own["intervals"][kind], ".3f")
        table.add_row(name, f"{own['first_calls']:,}", f"{sum(rates.values()):.3f}", kind, worst)
    console.print(table)
    if result["tools"].keys() - noise["tools"]:
        console.print("* Too few calls for rates of its own, so it gets the general ones.")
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


def _estimate(value: float | list[float], interval: tuple[float, float]) -> str:
    """A share, or a point of [seconds, share]."""
    from recov_env.cli import display

    if isinstance(value, list):
        return f"{value[0]:g} s: {_estimate(value[1], interval)}"
    return display.estimate(value, interval, ".4f")
