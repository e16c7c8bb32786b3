"""The load that the guard puts on a service that is down, and what it delivers afterwards.

Every client has a service of its own on one loopback server, and they all run side by side in real
time. Run `python benchmarks/guard_outage.py`, which takes a little over five minutes. It writes
results/guard_outage.json and prints the rows of docs/results.md.
"""

import itertools
import math
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from recov_env import faults, live
from recov_env._util.files import write_json


class Load(NamedTuple):
    """An outage, and the calls that begin in it. Times are in seconds."""

    outage: float
    calls: int
    gap: float
    later_calls: int = 0  # they go on after it, or no client that fails at once would see it end


class Trial(NamedTuple):
    load: str
    client: str
    begins: float = 0


LOADS = {
    "300 s, 4 calls a second": Load(300, 1200, 0.25, later_calls=40),
    "10 s, 20 calls a second": Load(10, 200, 0.05, later_calls=100),
    "10 s, 200 calls at once": Load(10, 200, 0),
}
NO_RETRIES, READS, KEYED = CLIENTS = "no retries", "guard, reads", "guard, keyed writes"
REPEATS = 3  # since a probe may fall just after the return, or just before it
# The short outages begin one after another, once the long ones' waiting threads have given up.
# Beside those thousand threads, a burst of calls would start seconds late.
FIRST_SHORT, STAGGER = 125, 9


@dataclass
class Service:
    returns_at: float = math.inf
    refused: list[str] = field(default_factory=list)  # the orders, by request
    served: list[str] = field(default_factory=list)


class Server(ThreadingHTTPServer):
    request_queue_size = 1024
    services: list[Service]


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        _, number, order = self.path.split("/")
        service = self.server.services[int(number)]
        is_up = time.monotonic() >= service.returns_at
        (service.served if is_up else service.refused).append(order)
        self.send_response_only(200 if is_up else 503)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_POST(self) -> None:
        self.do_GET()


@contextmanager
def serving(count: int) -> Iterator[Server]:
    with Server(("127.0.0.1", 0), Handler) as server:
        server.services = [Service() for _ in range(count)]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def client_of(name: str, http: httpx.Client, journal: Path) -> Callable[[str], object]:
    def get_order(order: str) -> str:
        http.get(order).raise_for_status()
        return order

    def charge(order: str) -> str:
        http.post(order, headers={"Idempotency-Key": order}).raise_for_status()
        return order

    if name == KEYED:
        return live.guard(live.Tool(charge, "keyed", key="order", same=["order"]), journal=journal)
    return live.guard(live.Tool(get_order, "read")) if name == READS else get_order


def measure(function: Callable[[str], object], load: Load, service: Service) -> dict[str, Any]:
    """Each call has a thread, so one that waits puts off no other."""
    answered_at: dict[int, float] = {}
    lags: list[float] = []

    def call(number: int) -> None:
        lags.append(time.monotonic() - started - number * load.gap)
        try:
            function(f"A{number}")
        except (httpx.HTTPStatusError, faults.OutageError, faults.WriteInDoubtError):
            return
        answered_at[number] = time.monotonic()

    total, started, calls = load.calls + load.later_calls, time.monotonic(), []
    service.returns_at = started + load.outage
    with ThreadPoolExecutor(total) as threads:
        for number in range(total):
            time.sleep(max(0, started + number * load.gap - time.monotonic()))
            calls.append(threads.submit(call, number))
    for each in calls:
        each.result()  # any other error spoils the run
    seen_at, served = min(answered_at.values(), default=None), set(service.served)
    return {
        "calls": load.calls,
        "requests_in_outage": len(service.refused),
        "seconds_to_see_return": seen_at and round(seen_at - service.returns_at, 2),
        "delivered": sum(n < load.calls and f"A{n}" in served for n in answered_at),
        "longest_lag": round(max(lags), 2),  # of a call's start, which shows a busy machine
    }


def side_by_side(loads: dict[str, Load], trials: Sequence[Trial]) -> list[dict[str, Any]]:
    limits = httpx.Limits(max_connections=None)
    with serving(len(trials)) as server, tempfile.TemporaryDirectory() as folder:

        def run(number: int, trial: Trial) -> dict[str, Any]:
            url = f"http://127.0.0.1:{server.server_port}/{number}/"
            with httpx.Client(base_url=url, limits=limits, timeout=30, trust_env=False) as http:
                function = client_of(trial.client, http, Path(folder, f"{number}.sqlite"))
                time.sleep(trial.begins)
                figures = measure(function, loads[trial.load], server.services[number])
                return trial._asdict() | figures

        with ThreadPoolExecutor(len(trials)) as threads:
            return list(threads.map(run, range(len(trials)), trials))


def markdown(rows: Sequence[dict[str, Any]]) -> Iterator[str]:
    """Each figure is the worst of a trial's repeats."""
    yield "| outage | client | requests in it | return seen after | calls delivered |"
    yield "| --- " * 5 + "|"
    for (load, client), group in itertools.groupby(rows, lambda r: (r["load"], r["client"])):
        repeats = list(group)
        seen = [row["seconds_to_see_return"] for row in repeats]
        cells = (
            load if client == NO_RETRIES else "",
            client,
            f"{max(row['requests_in_outage'] for row in repeats):,}",
            "never" if None in seen else f"{max(seen):.1f} s",
            f"{min(row['delivered'] for row in repeats):,} of {repeats[0]['calls']:,}",
        )
        yield f"| {' | '.join(cells)} |".replace("|  |", "| |")


def main() -> None:
    turns = itertools.count(FIRST_SHORT, STAGGER)
    trials = [
        Trial(name, client, next(turns) if load.outage < FIRST_SHORT else 0)
        for (name, load), client, _ in itertools.product(LOADS.items(), CLIENTS, range(REPEATS))
    ]
    rows = side_by_side(LOADS, trials)
    write_json(Path(__file__).parent / "results" / "guard_outage.json", {"trials": rows})
    print(*markdown(rows), sep="\n")
    print(f"\nNo call began more than {max(row['longest_lag'] for row in rows)} s late.")


if __name__ == "__main__":
    main()
