"""The guard against retry libraries, on a real HTTP server that knows nothing of our model.

It tunes the rivals on one seed's traffic, and then gives every client the same new traffic.
Requests are real and time is simulated, so the machine's load changes no result. Run
`python benchmarks/guard_http.py`. It writes results/guard_http.json and prints the rows of
docs/results.md.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from exactly_once import Store
from flaky_shop import clients
from flaky_shop.api import Send, over_http
from flaky_shop.careful import Settings, careful, tune
from flaky_shop.traffic import TOOLS, Client, Outcome, play, traffic_of
from numpy.typing import NDArray

from recov_env._util.files import write_json
from recov_env.evaluation.metrics import t_half_width

TUNING_SEED, TUNING_JOBS = 0, 5000
SEEDS, JOBS = range(1000, 1050), 200  # seeds from 1 to 999 are for development
GUARD, DECLARED = "guard, as it comes", "guard, declared"
TENACITY, BOTH = "tenacity, tuned", "exactly-once around tenacity, tuned"
RESULTS = Path(__file__).parent / "results" / "guard_http.json"

Floats = NDArray[np.float64]


def tuned(count: int) -> dict[str, Any]:
    """The settings of each rival that has them, and the number of trials that found them."""

    def both(settings: Settings) -> Client:
        store = Store.memory()  # it outlives restarts as the file would, and is quicker
        return clients.exactly_once_around_tenacity(settings, lambda _: store)

    traffic = traffic_of(TUNING_SEED, count)
    found = {BOTH: tune(both, traffic, Settings())}
    found[TENACITY] = tune(careful, traffic, found[BOTH][0], is_near=True)
    return {name: {"settings": best._asdict(), "trials": n} for name, (best, n) in found.items()}


def contenders(alone: Settings, with_exactly_once: Settings) -> dict[str, Client]:
    return {
        GUARD: clients.guard,
        DECLARED: clients.declared_guard,
        BOTH: clients.exactly_once_around_tenacity(with_exactly_once),
        "exactly-once": clients.exactly_once_alone,
        TENACITY: careful(alone),
        "pybreaker around tenacity": clients.breaker_around_tenacity(alone),
        "stamina": clients.with_stamina,
    }


def outcomes(client: Client, seeds: Sequence[int], send: Send) -> Floats:
    """As (seeds, jobs, the fields of an Outcome)."""
    runs = (play(client, traffic_of(seed, JOBS), send) for seed in seeds)
    return np.array([[outcome for outcome, _ in run] for run in runs], float)


def estimate(by_seed: Floats) -> list[float]:
    """The mean and its 95% interval. Jobs share outages, so the seed is the unit."""
    mean, half = float(by_seed.mean()), t_half_width(by_seed)
    return [round(each, 5) for each in (mean, mean - half, mean + half)]


def compare(named: dict[str, Client], seeds: Sequence[int], send: Send) -> dict[str, Any]:
    played = {name: outcomes(client, seeds, send) for name, client in named.items()}
    tools = np.array([[job.tool for job in traffic_of(seed, JOBS).jobs] for seed in seeds])
    rows: dict[str, Any] = {}
    for name, table in played.items():
        columns = dict(zip(Outcome._fields, table.transpose(2, 0, 1), strict=True))
        row: dict[str, Any] = {field: estimate(each.mean(1)) for field, each in columns.items()}
        row |= {field: int(columns[field].sum()) for field in ("duplicates", "silent_losses")}
        row["payoff_less_declared"] = estimate((table - played[DECLARED])[..., -1].mean(1))
        row["by_tool"] = {
            tool: {field: round(each[tools == tool].mean(), 4) for field, each in columns.items()}
            for tool in TOOLS
        }
        rows[name] = row
    return rows


def markdown(rows: dict[str, Any]) -> Iterator[str]:
    def line(*cells: object) -> str:
        return f"| {' | '.join(map(str, cells))} |".replace("|  |", "| |")

    def interval(figures: list[float], form: str) -> str:
        mean, low, high = (format(each, form).replace("-", "\N{MINUS SIGN}") for each in figures)
        return f"{mean} [{low}, {high}]"

    columns = "duplicates", "silent losses", "successes, %", "requests", "seconds", "payoff"
    yield line("client", *columns, "payoff less the declared guard's")
    yield line(*["---"] * 8)
    for name, row in rows.items():
        yield line(
            *(name, row["duplicates"], row["silent_losses"], f"{100 * row['success'][0]:.1f}"),
            *(f"{row['requests'][0]:.2f}", f"{row['seconds'][0]:.1f}"),
            interval(row["payoff"], ".3f"),
            "" if name == DECLARED else interval(row["payoff_less_declared"], "+.4f"),
        )
    yield ""
    yield line("payoff by tool", *(f"`{tool}`" for tool in TOOLS))
    yield line(*["---"] * (len(TOOLS) + 1))
    for name in (GUARD, DECLARED, BOTH):
        yield line(name, *(f"{rows[name]['by_tool'][tool]['payoff']:.3f}" for tool in TOOLS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep-tuning", action="store_true", help="reuse the rivals' settings")
    keeps = parser.parse_args().keep_tuning
    tuning = json.loads(RESULTS.read_text())["tuning"] if keeps else tuned(TUNING_JOBS)
    named = contenders(*(Settings(**tuning[name]["settings"]) for name in (TENACITY, BOTH)))
    with over_http() as send:
        rows = compare(named, SEEDS, send)
    write_json(RESULTS, {"jobs": len(SEEDS) * JOBS, "clients": rows, "tuning": tuning})
    print(*markdown(rows), sep="\n")


if __name__ == "__main__":
    main()
