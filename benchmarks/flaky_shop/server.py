"""The shop's server. It imports nothing of recov_env, and shares none of its model's assumptions.

Faults belong to the time, not to a call: they overlap, change into one another, and strike checks
and token refreshes too. The figures below were fixed before any client had run.
"""

import bisect
import json
import math
import socket
import struct
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from typing import Any, NamedTuple

RESET, STALL = -1, -2  # in the place of a status

OUTAGE_GAP, OUTAGE_MEDIAN, OUTAGE_SIGMA = 600, 20, 1.3  # seconds; the lengths are lognormal
OUTAGE_FACES = {503: 0.6, 502: 0.25, RESET: 0.15}
LIMIT_GAP, LIMIT_SECONDS, LIMIT_HINTED = 300, (1, 30), 0.6
BURST_GAP, BURST_MEAN = 150, 8
FAILING_IN_BURST, FAILING_OTHERWISE = 0.6, 0.02
FAILURES = {RESET: 0.25, STALL: 0.2, 500: 0.25, 502: 0.15, 503: 0.15}
LANDS_AND_FAILS = 0.4  # of the writes that meet one of those
LANDS_IN_OUTAGE = 0.1  # of the writes that meet an outage, whatever its face
LATE = 0.5  # of the writes that land and fail, and all of those that stall
SETTLES_WITHIN = 15  # seconds; a late commit comes at a uniform time up to this
TOKEN_SECONDS = 900
UNKNOWN_ORDERS = 0.01
REFUNDED_BEFORE = 0.1  # of orders: they have an earlier, partial refund, which a check finds
LATENCY_MEDIAN, LATENCY_SIGMA = 0.12, 0.5

_HOSTS = {"mirror": "mirror", "token": "auth"}  # the rest are on the main one


class Reply(NamedTuple):
    status: int
    body: Any = None
    retry_after: int | None = None


class Spell(NamedTuple):
    start: float
    end: float
    draw: float  # decides how it shows


class Spells:
    """Periods of one kind of trouble, with exponential gaps between them."""

    def __init__(self, seed: str, gap: float, length: Callable[[Random], float]) -> None:
        self._random, self._gap, self._length = Random(seed), gap, length
        self._spells = [Spell(0, 0, 0)]

    def at(self, now: float) -> Spell | None:
        while self._spells[-1].end <= now:
            start = self._spells[-1].end + self._random.expovariate(1 / self._gap)
            end = start + self._length(self._random)
            self._spells.append(Spell(start, end, self._random.random()))
        spell = self._spells[bisect.bisect(self._spells, now, key=lambda each: each.end)]
        return spell if spell.start <= now else None


class Host:
    def __init__(self, seed: str) -> None:
        self.outages = Spells(
            f"{seed} outages",
            OUTAGE_GAP,
            lambda random: random.lognormvariate(math.log(OUTAGE_MEDIAN), OUTAGE_SIGMA),
        )
        self.limits = Spells(f"{seed} limits", LIMIT_GAP, lambda r: r.uniform(*LIMIT_SECONDS))
        self.bursts = Spells(f"{seed} bursts", BURST_GAP, lambda r: r.expovariate(1 / BURST_MEAN))

    def refusal(self, now: float) -> Reply | None:
        if outage := self.outages.at(now):
            return Reply(_pick(OUTAGE_FACES, outage.draw))
        if limit := self.limits.at(now):
            is_hinted = limit.draw < LIMIT_HINTED
            return Reply(429, retry_after=math.ceil(limit.end - now) if is_hinted else None)
        return None


def _pick(shares: dict[int, float], draw: float) -> int:
    for status, share in shares.items():
        if (draw := draw - share) < 0:
            return status
    return status


class Shop:
    """Paths are /resource/order. A POST writes, and a GET of it finds the latest write.

    With one seed, every client meets the same spells, and the same luck on its nth try of a path.
    """

    def __init__(self, seed: int, now: Callable[[], float]) -> None:
        self._seed, self._now = seed, now
        self._hosts = {name: Host(f"{seed} {name}") for name in ("main", *_HOSTS.values())}
        self.ledger: defaultdict[str, list[float]] = defaultdict(list)  # when each write landed
        self.latency = 0.0  # of the latest reply, for the client to wait out on its clock
        self._keys: set[str] = set()
        self._tries: Counter[tuple[str, str]] = Counter()

    def handle(self, method: str, path: str, token: str, key: str | None) -> Reply:
        _, resource, order = path.split("/")
        self._tries[method, path] += 1
        luck = Random(f"{self._seed} {method} {path} {self._tries[method, path]}")
        host, now = self._hosts[_HOSTS.get(resource, "main")], self._now()
        self.latency = luck.lognormvariate(math.log(LATENCY_MEDIAN), LATENCY_SIGMA)
        history = Random(f"{self._seed} {order}")
        rejection = None
        if resource != "token" and now > float(token) + TOKEN_SECONDS:  # a token is its issue time
            rejection = Reply(401)
        elif history.random() < UNKNOWN_ORDERS and resource != "token":
            rejection = Reply(404)

        failure, lands = host.refusal(now), LANDS_IN_OUTAGE
        is_unlucky = luck.random() < (
            FAILING_IN_BURST if host.bursts.at(now) else FAILING_OTHERWISE
        )
        if is_unlucky and not (failure or rejection):
            failure, lands = Reply(_pick(FAILURES, luck.random())), LANDS_AND_FAILS
        if failure:
            is_taken_up = method == "POST" and failure.status != 429 and not rejection
            if is_taken_up and luck.random() < lands:
                is_late = failure.status == STALL or luck.random() < LATE
                self._write(path, key, now + is_late * luck.uniform(0, SETTLES_WITHIN))
            return failure
        if rejection:
            return rejection

        if method == "POST":
            self._write(path, key, now)
        if resource in ("orders", "stock", "mirror", "token"):
            return Reply(200, str(now) if resource == "token" else order)
        if any(when <= now for when in self.ledger[path]):
            return Reply(200, order)
        has_earlier = resource == "refunds" and history.random() < REFUNDED_BEFORE
        return Reply(200, f"{order}-earlier" if has_earlier else None)

    def _write(self, path: str, key: str | None, when: float) -> None:
        if key in self._keys:
            self.ledger[path] = [min(when, *self.ledger[path])]
        else:
            self.ledger[path].append(when)
        if key:
            self._keys.add(key)


class Server(ThreadingHTTPServer):
    shop: Shop

    def shutdown_request(self, request: Any) -> None:
        """With no orderly goodbye, so that the client sees a reset."""
        request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        request.close()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version, wbufsize, disable_nagle_algorithm = "HTTP/1.1", -1, True

    def do_GET(self) -> None:
        token = self.headers["Authorization"].removeprefix("Bearer ")
        key = self.headers["Idempotency-Key"]
        reply = self.server.shop.handle(self.command, self.path, token, key)
        if reply.status == RESET:
            self.close_connection = True
            return
        body = json.dumps(reply.body).encode()
        self.send_response_only(202 if reply.status == STALL else reply.status)
        self.send_header("Content-Length", str(len(body)))
        if reply.retry_after is not None:
            self.send_header("Retry-After", str(reply.retry_after))
        self.end_headers()
        if reply.status != STALL:  # a 202 is one whose body never comes
            self.wfile.write(body)

    def do_POST(self) -> None:
        self.do_GET()


@contextmanager
def serving() -> Iterator[Server]:
    """On a free port of loopback. Set its `shop` before the first request."""
    with Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
