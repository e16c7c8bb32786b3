"""What wrapping adds to a call, and how long the incident oracle takes to solve.

Run `python benchmarks/live_speed.py` on an idle machine. It writes results/live_speed.json.
All times are the process's CPU time.
"""

import json
import sqlite3
import statistics
import time
import warnings
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import Any, get_args

from recov_env import Episode, live
from recov_env._util.files import write_json
from recov_env.core import defaults
from recov_env.core.incidents import oracle
from recov_env.core.incidents.cases import Problem, cases_of
from recov_env.core.incidents.costs import Costs, ToolEffect, ToolSpec
from recov_env.core.noise import load_noise

ROUNDS = 15
CALLS = 10_000
SOLVES = 3
MICROSECOND = 1e-6
TERMS = {
    "default": Costs(),
    "600_ticks_of_0.1_s": Costs(tick=0.1),
    "600_ticks_of_1_s": Costs(deadline=600),
}


def get_order(order_id: int) -> int:
    return order_id


def refund(order_id: int) -> int:
    return order_id


async def fetch_order(order_id: int) -> int:
    return order_id


def seconds_per_call(function: Callable[[int], object]) -> float:
    start = time.process_time()
    for order_id in range(CALLS):
        function(order_id)
    return (time.process_time() - start) / CALLS


async def seconds_per_await(function: Callable[[int], Awaitable[object]]) -> float:
    start = time.process_time()
    for order_id in range(CALLS):
        await function(order_id)
    return (time.process_time() - start) / CALLS


def seconds_per_query() -> float:
    """The yardstick is about the cheapest real tool: one row by its key, from SQLite in memory."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY)")
        database.executemany("INSERT INTO orders VALUES (?)", ([n] for n in range(CALLS)))
        query = "SELECT * FROM orders WHERE id = ?"
        return seconds_per_call(lambda order_id: database.execute(query, [order_id]).fetchone())


def call_overhead() -> dict[str, dict[str, float]]:
    """On the real clock. With inject=0 each call still makes its draw, and begins no incident."""
    added: dict[str, list[float]] = {"sync": [], "async": [], "write": []}
    queries = []

    async def agent(episode: Episode) -> None:
        plain, awaited = (episode.tools()[name] for name in ("get_order", "fetch_order"))
        added["sync"].append(seconds_per_call(plain) - seconds_per_call(get_order))
        added["async"].append(
            await seconds_per_await(awaited) - await seconds_per_await(fetch_order)
        )
        added["write"].append(
            seconds_per_call(episode.tools()["refund"]) - seconds_per_call(refund)
        )
        queries.append(seconds_per_query())

    tools = [
        live.Tool(get_order, "read"),
        live.Tool(fetch_order, "read"),
        live.Tool(refund, "write"),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "small sample")
        report = live.evaluate(agent, tools, episodes=ROUNDS, inject=0)
    if report.calls != len(tools) * ROUNDS * CALLS:
        raise RuntimeError(f"only {report.calls} calls were tracked: {report.mishaps}")
    return {
        kind: {
            "added_us": round(statistics.median(seconds) / MICROSECOND, 1),
            "in_sqlite_queries": round(
                statistics.median(a / b for a, b in zip(seconds, queries, strict=True)), 1
            ),
        }
        for kind, seconds in added.items()
    }


def cold_solve_seconds(problem: Problem) -> float:
    cases_of.cache_clear()
    oracle._behind.cache_clear()
    start = time.process_time()
    oracle.optimal_value(problem)
    return time.process_time() - start


def slowest_solve(costs: Costs) -> dict[str, Any]:
    """V* for every first error, over each effect with no helper tool and with all of them."""
    noise, seconds = load_noise(defaults.NOISE), {}
    for effect in get_args(ToolEffect):
        every = ToolSpec(effect, fallback=True, check=effect != "read", reauth=True, inspect=True)
        for name, spec in {f"{effect}, bare": ToolSpec(effect), f"{effect}, all": every}.items():
            problem = Problem.of(spec, costs, noise, "tool")
            seconds[name] = statistics.median(cold_solve_seconds(problem) for _ in range(SOLVES))
    slowest = max(seconds, key=seconds.__getitem__)
    return {"tool": slowest, "seconds": round(seconds[slowest], 3)}


def main() -> None:
    results = {
        "wrapped_call": call_overhead(),
        "slowest_cold_solve": {name: slowest_solve(costs) for name, costs in TERMS.items()},
    }
    print(json.dumps(results, indent=2))
    write_json(Path(__file__).parent / "results" / "live_speed.json", results)


if __name__ == "__main__":
    main()
