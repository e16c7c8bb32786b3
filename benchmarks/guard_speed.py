"""What the guard costs in time and memory, each figure beside its yardstick from the same run.

Run `python benchmarks/guard_speed.py` on an idle Linux machine. It writes results/guard_speed.json
and prints the rows of docs/results.md. With `--quick` it does a tenth of the work and writes none.
"""

import argparse
import asyncio
import functools
import itertools
import multiprocessing
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

import tenacity
from exactly_once import Store, once

from recov_env import faults, live
from recov_env._util.files import write_json
from recov_env.guard.doubts import existing_journal, listed

ROUNDS, READS, WRITES = 21, 20_000, 200
DOUBTS = 100_000
LOOP_ROUNDS, AT_ONCE = 5, 200
BEAT, IDLE_SECONDS = 0.001, 1.0

Result = TypeVar("Result")
Function = Callable[[int], object]
Work = Callable[[], Awaitable[object]]

_orders = itertools.count(1)  # each is used once, so that exactly-once never replays a result


class DriverError(Exception):
    """It says nothing of the write's fate, so it leaves a doubt."""


def get_order(order_id: int) -> int:
    return order_id


def refund(order_id: int) -> int:
    if order_id < 0:
        raise DriverError
    return order_id


def guarded_refund(journal: Path) -> Function:
    return live.guard(live.Tool(refund, "write"), journal=journal)


def microseconds(functions: Mapping[str, Function], calls: int) -> dict[str, list[float]]:
    """Of a call, by round, on the wall clock, since a journal may wait for the disk."""
    rounds: dict[str, list[float]] = {name: [] for name in functions}
    names = list(functions)
    for _ in range(ROUNDS + 1):
        for name in names:
            function, orders = functions[name], list(itertools.islice(_orders, calls))
            started = time.perf_counter()
            for order in orders:
                function(order)
            rounds[name].append((time.perf_counter() - started) / calls * 1e6)
        names.reverse()
    return {name: each[1:] for name, each in rounds.items()}  # the first warms up


def beside(own: list[float], yardstick: list[float]) -> dict[str, float]:
    ratios = [one / other for one, other in zip(own, yardstick, strict=True)]
    figures = {"guard": own, "yardstick": yardstick, "ratio": ratios}
    return {name: round(statistics.median(each), 3) for name, each in figures.items()}


def read_overhead(calls: int) -> dict[str, float]:
    retry = tenacity.retry(stop=tenacity.stop_after_attempt(5), wait=tenacity.wait_exponential())
    guarded = live.guard(live.Tool(get_order, "read"))
    times = microseconds({"bare": get_order, "guard": guarded, "rival": retry(get_order)}, calls)
    guard, rival = (
        [whole - bare for whole, bare in zip(times[name], times["bare"], strict=True)]
        for name in ("guard", "rival")
    )
    return beside(guard, rival)


def write_time(folder: Path, calls: int) -> dict[str, float]:
    with closing(Store.sqlite(str(folder / "effects.sqlite"))) as store:
        rival = once(store, key=lambda order_id: f"refund:{order_id}")(refund)
        times = microseconds({"guard": guarded_refund(folder / "w.sqlite"), "rival": rival}, calls)
    return beside(times["guard"], times["rival"])


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    """So that no cache is warm, and no memory is left from an earlier part."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes(journal: Path, doubts: int, calls: int) -> float:
    """Of a process that leaves that many writes in doubt, and then makes calls that work."""
    function = guarded_refund(journal)
    for order_id in range(-doubts, 0):
        with suppress(DriverError):
            function(order_id)
    for order_id in range(calls):
        function(order_id)
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def with_doubts(empty: Path, full: Path, doubts: int, calls: int) -> dict[str, dict[str, float]]:
    peaks = [in_new_process(peak_megabytes, *each, calls) for each in ((full, doubts), (empty, 0))]
    journal = existing_journal(str(full))
    assert journal
    assert len(listed(journal)) == doubts
    times = microseconds({"full": guarded_refund(full), "empty": guarded_refund(empty)}, calls)
    return {"time": beside(times["full"], times["empty"]), "memory": beside(peaks[:1], peaks[1:])}


def cold_solves(journal: Path, deadline: float) -> Work:
    """A read and a checked write meet each of four faults, and sleep no real time."""
    errors = faults.OutageError, faults.RateLimitError, TimeoutError, ConnectionResetError
    tries = Counter[int]()

    async def send(order_id: int) -> int:
        tries[order_id] += 1
        if tries[order_id] <= 2:
            raise errors[order_id % len(errors)]("it failed")
        return order_id

    async def find(order_id: int) -> None:
        return None

    async def skip(seconds: float) -> None:
        await asyncio.sleep(0)

    tools = live.Tool(send, "read"), live.Tool(send, "write", check=find, settles_within=10)
    guards = [  # one for each call, or shared health would spare it the solve
        live.guard(tool, journal=journal, deadline=deadline, sleep=skip)
        for tool in tools
        for _ in errors
    ]

    async def work() -> None:
        for order_id, guarded in enumerate(guards):
            with suppress(*errors, faults.WriteInDoubtError):  # it may choose to give up
                await guarded(order_id)

    return work


def writes(journal: Path, at_once: int, is_limited: bool = False) -> Work:
    """As many in all as AT_ONCE. They share the journal's doubts, as they have `refund`'s name."""
    first_sent = functools.cache(time.monotonic)

    @functools.wraps(refund)
    async def send(order_id: int) -> int:
        await asyncio.sleep(0)
        if is_limited and time.monotonic() < first_sent() + 1:
            raise faults.RateLimitError("slow down", 1)
        return order_id

    guarded = live.guard(live.Tool(send, "write"), journal=journal)

    async def work() -> None:
        for first in range(0, AT_ONCE, at_once):
            await asyncio.gather(*map(guarded, range(first, first + at_once)))

    return work


LOADS: dict[str, Callable[[Path], Work]] = {
    "cold solves": functools.partial(cold_solves, deadline=60),
    "cold solves, `deadline=900`": functools.partial(cold_solves, deadline=900),
    "writes one by one, beside the doubts": functools.partial(writes, at_once=1),
    "200 writes at once": functools.partial(writes, at_once=AT_ONCE),
    "200 writes at once, in a rate limit of 1 s": functools.partial(
        writes, at_once=AT_ONCE, is_limited=True
    ),
}


async def longest_stall(work: Work) -> float:
    """The milliseconds by which a short sleep overruns, at worst, while the work goes on."""
    task, longest = asyncio.ensure_future(work()), 0.0
    while not task.done():
        started = time.perf_counter()
        await asyncio.sleep(BEAT)
        longest = max(longest, time.perf_counter() - started - BEAT)
    task.result()
    return longest * 1e3


def stalls(load: str, journal: Path) -> tuple[float, float]:
    """Under that load, and in the same loop when it is idle."""

    async def measure(work: Work) -> tuple[float, float]:
        idle = await longest_stall(lambda: asyncio.sleep(IDLE_SECONDS))
        return await longest_stall(work), idle

    return asyncio.run(measure(LOADS[load](journal)))


def loop_stalls(journal: Path, rounds: int) -> dict[str, dict[str, float]]:
    runs = [{load: in_new_process(stalls, load, journal) for load in LOADS} for _ in range(rounds)]
    return {
        load: {
            "guard": round(max(run[load][0] for run in runs), 1),
            "yardstick": round(max(run[load][1] for run in runs), 1),
            "median_of_rounds": round(statistics.median(run[load][0] for run in runs), 1),
        }
        for load in LOADS
    }


def markdown(results: dict[str, Any]) -> Iterator[str]:
    doubts, full = f"{results['doubts']:,} doubts", results["with_doubts"]
    rows = {
        "added to a read that works, against tenacity": (results["read_us"], "µs"),
        "a journalled write, against exactly-once on SQLite": (results["write_us"], "µs"),
        f"a write beside {doubts}, against an empty journal": (full["time"], "µs"),
        f"peak memory with {doubts}, against none": (full["memory"], "MB"),
    }
    yield "| `benchmarks/guard_speed.py` | the guard | the yardstick | ratio |"
    yield "| --- | --- | --- | --- |"
    for name, (row, unit) in rows.items():
        own, other = (
            f"{row[key]:.{int(row[key] < 100)}f} {unit}" for key in ("guard", "yardstick")
        )
        yield f"| {name} | {own} | {other} | {row['ratio']:.2f}× |"
    yield ""
    yield "| the longest stall of an event loop | with the guard | idle |"
    yield "| --- | --- | --- |"
    for name, row in results["stall_ms"].items():
        yield f"| {name} | {row['guard']:.1f} ms | {row['yardstick']:.1f} ms |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke test")
    is_quick = parser.parse_args().quick
    share = 10 if is_quick else 1
    with tempfile.TemporaryDirectory() as name:
        folder, doubts, calls = Path(name), DOUBTS // share, WRITES // share
        empty, full = folder / "empty.sqlite", folder / "full.sqlite"
        results = {
            "read_us": read_overhead(READS // share),
            "write_us": write_time(folder, calls),
            "doubts": doubts,
            "with_doubts": with_doubts(empty, full, doubts, calls),
            "stall_ms": loop_stalls(full, max(1, LOOP_ROUNDS // share)),
        }
    if not is_quick:
        write_json(Path(__file__).parent / "results" / "guard_speed.json", results)
    print(*markdown(results), sep="\n")


if __name__ == "__main__":
    main()
