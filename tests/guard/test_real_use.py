"""The guard as it is shipped: real clients on loopback, and tools of every shape."""

import asyncio
import io
import json
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import requests

from recov_env import faults, live


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        step = server.script.pop(0) if server.script else 200
        if step not in (429, 503):
            server.ledger.append(self.path)
        if step == "hang":
            self.rfile.read(1)  # until the client hangs up
        elif step != "drop":
            self.send_response(200 if step == "cut" else step)
            self.send_header("Content-Length", "9" if step == "cut" else "2")
            if step == 429:
                self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(b"{}")

    def log_message(self, *arguments): ...


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.ledger, server.bodies = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def with_requests(url, **arguments):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, **arguments).raise_for_status()


def with_httpx(url, **arguments):
    httpx.post(url, trust_env=False, verify=False, **arguments).raise_for_status()


@pytest.mark.parametrize("post", [with_requests, with_httpx])
@pytest.mark.parametrize("fate", [500, 502, 504, "drop", "cut", "hang"])
def test_a_real_write_waits_out_refusals_and_lands_once(server, post, fate):
    def pay(bill):
        post(f"{server.url}/{bill}", json={}, timeout=0.2 if server.script == ["hang"] else 30)

    server.script, sleeps = [429, 503, fate], []
    guarded = live.guard(live.Tool(pay, "write"), sleep=sleeps.append)
    for _ in range(2):
        with pytest.raises(faults.WriteInDoubtError):
            guarded("B")
    assert (server.ledger, [int(each) for each in sleeps]) == (["/B"], [7, 5])


@pytest.mark.parametrize("opened", [io.BytesIO, tempfile.NamedTemporaryFile])
def test_a_file_inside_an_argument_is_not_sent_again_empty(server, opened):
    def upload(files):
        with_requests(server.url, files=files, timeout=30)

    server.script = [503]
    with opened() as file, pytest.raises(requests.HTTPError):  # noqa: PT012
        file.write(b"the report")
        file.seek(0)
        live.guard(live.Tool(upload, "idempotent"), sleep=id)({"file": ("a.txt", file)})
    assert [b"the report" in body for body in server.bodies] == [True]


def test_an_async_stream_is_not_sent_again_empty():
    errors = [ConnectionResetError()]

    async def chunks():
        yield b"data"

    async def upload(stream):
        read = [chunk async for chunk in stream]
        if errors:
            raise errors.pop()
        return read

    with pytest.raises(ConnectionResetError):
        asyncio.run(live.guard(live.Tool(upload, "idempotent"))(chunks()))


class Mailer:
    """Its first send lands, and then times out."""

    def __init__(self):
        self.sent, self.keys = [], set()

    def _send(self, mail):
        self.sent.append(mail)
        if len(self.sent) == 1:
            raise TimeoutError
        return "sent"

    def send_to(self, *names):
        return self._send(names)

    def was_sent_to(self, *names):
        return names in self.sent

    def send_fields(self, **fields):
        return self._send(fields)

    def send(self, to, body="", idempotency_key=None):
        if idempotency_key in self.keys - {None}:
            return "sent"
        self.keys.add(idempotency_key)
        return self._send((to, body))


def test_a_check_that_takes_any_positional_arguments_is_given_them():
    mailer = Mailer()
    assert live.guard(live.Tool(mailer.send_to, "write", check=mailer.was_sent_to))("a", "b")
    assert mailer.sent == [("a", "b")]

    def was_sent(*values):
        return ("a", "hello") in other.sent and values[:2] == ("a", "hello")

    other = Mailer()
    assert live.guard(live.Tool(other.send, "write", check=was_sent))(to="a", body="hello") is True


def test_calls_with_other_keywords_are_other_calls():
    mailer = Mailer()
    send = live.guard(live.Tool(mailer.send_fields, "write"))
    for fields in {"to": "a"}, {"to": "a", "cc": None}, {"to": "a", "note": "once more"}:
        with pytest.raises(faults.WriteInDoubtError):
            send(**fields)
    assert [send(group="b"), send(to="a", cc="b")] == ["sent", "sent"]


def test_a_refused_resend_says_that_it_was_not_sent():
    send = live.guard(live.Tool(Mailer().send, "write"))
    with suppress(faults.WriteInDoubtError):
        send("a", "good morning")
    with pytest.raises(faults.WriteInDoubtError, match="send was not sent: an earlier call"):
        send("a", "good night")


def test_an_earlier_key_does_not_swallow_a_call_in_other_words():
    mailer, stops = Mailer(), [KeyboardInterrupt()]

    def send(to, body, idempotency_key):
        with suppress(TimeoutError):
            mailer.send(to, body, idempotency_key)
        if stops:
            raise stops.pop()

    guarded = live.guard(live.Tool(send, "keyed"))
    with suppress(KeyboardInterrupt):
        guarded("a", "good morning", "first")
    with pytest.raises(faults.WriteInDoubtError, match="differs only in its wording has landed"):
        guarded("a", "good night", "second")
    guarded("a", "good night", "second")
    assert mailer.sent == [("a", "good morning"), ("a", "good night")]


@pytest.mark.parametrize(
    "error",
    [TimeoutError(), faults.OutageError("down"), faults.RateLimitError("?"), faults.ToolError("?")],
    ids=repr,
)
def test_a_profile_that_never_met_an_error_still_retries_it_and_ends_in_time(tmp_path, error):
    rates = dict.fromkeys(("timeout", "glitch", "rate_limit", "auth", "gone", "opaque"), 0)
    ended = [[3.7, 0.21], [37.4, 0.61], [431.2, 0.9]]
    noise = rates | {"outage": 0.013, "outage_seconds": ended, "hinted": 1, "repeats": [1, 0, 0]}
    (file := tmp_path / "noise.json").write_text(json.dumps(noise))
    sleeps, times = [], []

    def get():
        times.append(sum(sleeps))
        raise error

    with pytest.raises(type(error)):
        live.guard(live.Tool(get, "read"), file, sleep=sleeps.append)()
    assert 2 <= len(times) <= 10
    assert times[-1] == sum(sleeps) <= 60
