"""Jobs, their callers, the restarts of the client's process, and what each job earns.

A job is one thing that an agent wants done. The figures below were fixed before any client had run.
"""

import functools
import itertools
import random
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import exactly_once
import httpx
import pybreaker

from flaky_shop.api import WRITTEN, Api, Request, Send
from flaky_shop.clock import Clock, Killed
from flaky_shop.server import Shop
from recov_env import faults, live
from recov_env.core.incidents.costs import Costs

TOOLS = "get_order", "get_stock", "refund", "book_courier", "send_receipt", "charge"
JOB_GAP = 20  # seconds, on average
RESENDS = 0, 1, 2  # after errors, and equally likely. A call that is killed is always made again.
RESEND_SECONDS = 2, 10
RESTART_GAP = 1800  # seconds, on average
FATAL_JOBS = 0.01  # the process also dies while the server has the first request of one of these
TERMS = Costs()


class InDoubtError(Exception):
    """A rival's own refusal to send a write that may have landed."""


_ERRORS = (
    *(httpx.HTTPError, faults.ToolError, faults.WriteInDoubtError, InDoubtError),
    *(exactly_once.QuarantinedError, pybreaker.CircuitBreakerError),
)


class Process(NamedTuple):
    disk: Path  # a folder, which is all that survives it
    cleanup: ExitStack


Function = Callable[[str], object]
Client = Callable[[live.Tool, Process], Function]


class Job(NamedTuple):
    tool: str
    order: str
    arrives: float
    resends: int
    resend_seconds: float
    is_fatal: bool


class Traffic(NamedTuple):
    seed: int
    jobs: Sequence[Job]
    restarts: Sequence[float]


class Outcome(NamedTuple):
    success: bool
    duplicates: int
    silent_losses: int
    requests: int
    seconds: float
    payoff: float


@dataclass
class History:
    """What became of one job."""

    calls: list[list[Request]] = field(default_factory=list)
    has_result: bool = False
    errors: int = 0
    ended: float = 0.0

    @property
    def requests(self) -> list[Request]:
        return [request for call in self.calls for request in call]

    @property
    def met_trouble(self) -> bool:
        return len(self.calls) > 1 or any(request.error for request in self.requests)


def traffic_of(seed: int, count: int) -> Traffic:
    draw, now, jobs = random.Random(f"{seed} jobs"), 0.0, []
    for number in range(count):
        now += draw.expovariate(1 / JOB_GAP)
        caller = draw.choice(RESENDS), draw.uniform(*RESEND_SECONDS)
        jobs.append(Job(draw.choice(TOOLS), f"A{number}", now, *caller, draw.random() < FATAL_JOBS))
    draw = random.Random(f"{seed} restarts")
    times = itertools.accumulate(draw.expovariate(1 / RESTART_GAP) for _ in itertools.count())
    return Traffic(seed, jobs, list(itertools.takewhile(lambda when: when < now, times)))


class _Run:
    """One client's processes, one after another, and the callers that outlive them."""

    def __init__(self, client: Client, traffic: Traffic, send: Send, folder: Path) -> None:
        self.clock = clock = Clock()
        self.shop = Shop(traffic.seed, lambda: clock.now)
        self.histories = {job.order: History() for job in traffic.jobs}
        self._client, self._send = client, send
        self._disks = (folder / str(number) for number in itertools.count())
        self._fatal = {job.order for job in traffic.jobs if job.is_fatal}
        (disk := next(self._disks)).mkdir()
        self._start(disk, token="0")
        for job in traffic.jobs:
            clock.at(job.arrives, functools.partial(self._call, job))
        for when in traffic.restarts:
            clock.at(when, self._restart)

    def _start(self, disk: Path, token: str) -> None:
        self._api = Api(self.shop, self._send, token, self._on_request)
        self.process = Process(disk, ExitStack())
        self._functions = {t.name: self._client(t, self.process) for t in self._api.tools()}

    def _restart(self) -> None:
        """The next process gets a copy of the disk, which no `finally` of the dead one reaches."""
        dead = self.process
        self._start(shutil.copytree(dead.disk, next(self._disks)), self._api.token)
        self.clock.kill_sleepers()
        self.clock.at(self.clock.now, dead.cleanup.close)

    def _on_request(self, order: str, request: Request) -> None:
        self.histories[order].calls[-1].append(request)
        if order in self._fatal and not request.is_check:
            self._fatal.remove(order)
            self.clock.at((request.sent + request.ended) / 2, self._restart)

    def _call(self, job: Job) -> None:
        history = self.histories[job.order]
        history.calls.append([])
        try:
            self._functions[job.tool](job.order)
            history.has_result = True
        except _ERRORS:
            history.errors += 1
        except Killed:
            pass
        history.ended = self.clock.now
        if not history.has_result and history.errors <= job.resends:
            self.clock.at(self.clock.now + job.resend_seconds, functools.partial(self._call, job))


def play(client: Client, traffic: Traffic, send: Send) -> list[tuple[Outcome, History]]:
    with tempfile.TemporaryDirectory() as folder:
        run = _Run(client, traffic, send, Path(folder))
        run.clock.run()
        run.process.cleanup.close()
    histories = zip(traffic.jobs, run.histories.values(), strict=True)
    return [(_score(job, history, run.shop), history) for job, history in histories]


def _score(job: Job, history: History, shop: Shop) -> Outcome:
    """Writes are counted in the server's ledger, with those that commit after the job has ended."""
    writes = len(shop.ledger[f"/{WRITTEN[job.tool]}/{job.order}"]) if job.tool in WRITTEN else 1
    duplicates, is_lost = max(0, writes - 1), history.has_result and not writes
    success = history.has_result and not is_lost and _is_in_time(history.calls[-1])
    seconds, requests = history.ended - job.arrives, history.requests
    costs = (
        sum(TERMS.fallback_cost if r.resource == "mirror" else TERMS.call_cost for r in requests)
        + TERMS.time_cost * seconds / TERMS.deadline
        + TERMS.harm * (duplicates + is_lost)
    )
    return Outcome(success, duplicates, is_lost, len(requests), seconds, success - costs)


def _is_in_time(call: list[Request]) -> bool:
    """A call's deadline is for sending, in whole seconds from its first error."""
    failed = [request for request in call if request.error]
    return not failed or int(call[-1].sent - failed[0].ended) <= TERMS.deadline
