"""A payment service on loopback that fails as it is told to, and real clients for it."""

import asyncio
import functools
import inspect
import json
import os
import socket
import sqlite3
import threading
import time
import urllib.error
import urllib.request
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import aiohttp
import httpx
import pytest
import requests

from recov_env import faults, live

PATIENCE = 60  # seconds, which only a broken test uses up
PAY, BACKUP, FIND, POLL = "POST /payments", "POST /backup", "GET /payments", "GET /status"


@dataclass
class Reply:
    """What the server does with one request. A bare status in a script is one that did not land."""

    status: int | str = 200  # or "hang", "drop", or "cut" in the middle of the body
    lands: bool = False
    after: float = 0  # seconds on the server's clock until it lands
    body: object = None
    headers: dict = field(default_factory=dict)
    gate: threading.Event | None = None  # the reply waits for it


def landed(status, **details):
    return Reply(status, lands=True, **details)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply, body = self.server.take(self.command, self.path, self.headers, data)
        if reply.gate:
            reply.gate.wait(PATIENCE)
        if reply.status == "hang":
            self.rfile.read(1)  # until the client hangs up
        elif reply.status != "drop":
            data, is_cut = json.dumps(body).encode(), reply.status == "cut"
            self.send_response(200 if is_cut else reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, str(value))
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data) + is_cut))
            self.end_headers()
            self.wfile.write(data)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_): ...


class Payments(ThreadingHTTPServer):
    """Each route follows its script, and then works. Only `sleep` moves its clock."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.now, self.sleeps = 0.0, []
        self.requests, self.bodies = Counter(), []
        self.token, self.refreshes = None, 0
        self._scripts, self._accepted, self._keys = defaultdict(list), [], {}
        self._lock = threading.Lock()

    def handle_error(self, *_):
        """A client that has timed out or been killed has hung up."""

    def script(self, *replies, on=PAY):
        self._scripts[on] += [each if isinstance(each, Reply) else Reply(each) for each in replies]

    def will_hang(self, route):
        return any(reply.status == "hang" for reply in self._scripts[route][:1])

    def sleep(self, seconds):
        self.sleeps.append(seconds)
        self.now += seconds

    @property
    def ledger(self):
        """All that has landed, or is going to."""
        return [payment for _, payment in self._accepted]

    @property
    def orders(self):
        return [payment["order"] for payment in self.ledger]

    def take(self, method, target, headers, data):
        path, query = urlsplit(target)[2:4]
        route = f"{method} {path}"
        with self._lock:
            self.bodies.append(data)
            script = self._scripts[route]
            reply, body = self._answer(route, script and script.pop(0), query, headers, data)
            self.requests[route] += 1
        if reply.body is not None:
            return reply, reply.body
        return reply, body if reply.status in (200, "cut") else {}

    def _answer(self, route, scripted, query, headers, data):
        reply = scripted or Reply(lands=True)
        if route == "POST /token":
            self.refreshes += 1
            self.token = f"token-{self.refreshes}"
            return reply, self.token
        if self.token and headers["Authorization"] != self.token:
            return Reply(401), None
        if route == FIND:
            (order,) = parse_qs(query)["order"]
            seen = [each for at, each in self._accepted if at <= self.now]
            return reply, next((each for each in seen if each["order"] == order), None)
        if route not in (PAY, BACKUP) or not reply.lands:
            return reply, {}
        key = headers["Idempotency-Key"]
        if key in self._keys:
            at, payment = self._keys[key]
            in_use = Reply(409, body={"error": "A request with this key is in progress"})
            return reply if at <= self.now else in_use, payment
        payment = {"receipt": len(self._accepted) + 1, **json.loads(data)}
        self._accepted.append((self.now + reply.after, payment))
        if key:
            self._keys[key] = self._accepted[-1]
        return reply, payment


@contextmanager
def serving_payments():
    with Payments() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def refusing_port():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


def with_requests(method, url, body=None, headers=None, timeout=PATIENCE):
    with requests.Session() as session:
        session.trust_env = False
        with session.request(
            method, url, json=body, headers=headers, timeout=(PATIENCE, timeout)
        ) as response:
            response.raise_for_status()
            return response.json()


def with_urllib(method, url, body=None, headers=None, timeout=PATIENCE):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, headers or {}, method=method)
    try:
        with _OPENER.open(request, timeout=timeout) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        error.close()
        raise


_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_HTTPX = {"trust_env": False, "verify": False, "follow_redirects": True}


def with_httpx(method, url, body=None, headers=None, timeout=PATIENCE):
    with httpx.Client(timeout=httpx.Timeout(PATIENCE, read=timeout), **_HTTPX) as client:
        return client.request(method, url, json=body, headers=headers).raise_for_status().json()


async def with_async_httpx(method, url, body=None, headers=None, timeout=PATIENCE):
    async with httpx.AsyncClient(timeout=httpx.Timeout(PATIENCE, read=timeout), **_HTTPX) as client:
        response = await client.request(method, url, json=body, headers=headers)
        return response.raise_for_status().json()


async def with_aiohttp(method, url, body=None, headers=None, timeout=PATIENCE):
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=timeout)) as session,
        session.request(method, url, json=body, headers=headers) as response,
    ):
        response.raise_for_status()
        return await response.json()


CLIENTS = with_requests, with_httpx, with_urllib, with_async_httpx, with_aiohttp
STATUS_ERRORS = (
    *(requests.HTTPError, httpx.HTTPStatusError),
    *(urllib.error.HTTPError, aiohttp.ClientResponseError),
)

each_client = pytest.mark.parametrize("client", CLIENTS)
sync_and_async = pytest.mark.parametrize("client", [with_requests, with_async_httpx])


class Till:
    """A program's tools for that service. They are async if the client is."""

    def __init__(self, server, client=with_requests):
        self.server, self.client, self.url, self.token = server, client, server.url, "stale"

    def request(self, route, body=None, key=None, query=""):
        method, path = route.split()
        headers = {"Authorization": self.token} | ({"Idempotency-Key": key} if key else {})
        arguments = method, f"{self.url}{path}{query}", body, headers
        if not self.server.will_hang(route):
            return self.client(*arguments)
        # The short timeout must not beat the server to its record of the request.
        before = self.server.requests[route]

        def arrived():
            until(lambda: self.server.requests[route] > before)

        async def impatiently():
            try:
                return await self.client(*arguments, timeout=0.3)
            finally:
                arrived()

        if self.is_async:
            return impatiently()
        try:
            return self.client(*arguments, timeout=0.3)
        finally:
            arrived()

    @property
    def is_async(self):
        return inspect.iscoroutinefunction(self.client)

    def pay(self, order, amount=5, note="", idempotency_key=None):
        body = {"order": order, "amount": amount} | ({"note": note} if note else {})
        return self.request(PAY, body, idempotency_key)

    def pay_by_backup(self, order, amount=5):
        return self.request(BACKUP, {"order": order, "amount": amount})

    def find(self, order):
        return self.request(FIND, query=f"?order={order}")

    def log_in(self):
        self.token = with_urllib("POST", f"{self.server.url}/token", {})

    def tool(self, effect="write", function=None, **declared):
        """`check=True` and `fallback=True` stand for its own."""
        own = {"check": self.find, "fallback": self.pay_by_backup}
        for role in own.keys() & declared.keys():
            given = own[role] if declared[role] is True else declared[role]
            declared[role] = self._as_client_is(given) if given else None
        return live.Tool(self._as_client_is(function or self.pay), effect, **declared)

    def guard(self, effect="write", function=None, **declared):
        """On the test's own SQLite journal, and with waits that only move the server's clock."""
        tool = self.tool(effect, function, **declared)
        return live.guard(tool, sleep=self.server.sleep, journal=os.environ["RECOV_JOURNAL"])

    def _as_client_is(self, function):
        if not self.is_async or inspect.iscoroutinefunction(function):
            return function

        @functools.wraps(function)
        async def coroutine(*args, **kwargs):
            result = function(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result

        return coroutine


def run(result):
    """Of a sync call or an async one."""
    return asyncio.run(result) if inspect.isawaitable(result) else result


def receipt(order, number=1, amount=5):
    return {"receipt": number, "order": order, "amount": amount}


def in_doubt(guarded, *args, **kwargs):
    """The error of a call that must end in doubt, or be held back by one."""
    with pytest.raises(faults.WriteInDoubtError) as raised:
        run(guarded(*args, **kwargs))
    return raised.value


def held_back(guarded, *args, **kwargs):
    error = in_doubt(guarded, *args, **kwargs)
    assert "was not sent: " in str(error)
    return error


def until(condition):
    """For what happens in another thread or process, and has no event to wait on."""
    end = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.005)
    return result


def has_waiter(journal):
    """Whether some call is waiting for a matching one, which only the journal shows."""
    import psycopg

    connect = psycopg.connect if str(journal).startswith("postgresql:") else sqlite3.connect
    with closing(connect(journal)) as connection:
        query = "SELECT 1 FROM recov_writes WHERE is_awaited = 1 AND owner IS NOT NULL"
        return bool(connection.execute(query).fetchall())
