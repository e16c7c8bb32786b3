"""Real HTTP clients' failures, against a server on loopback."""

import asyncio
import socket
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import aiohttp
import httpx
import pytest
import requests
import urllib3

from recov_env.core.classifier import Classifier
from recov_env.core.classifier.exceptions import related
from recov_env.core.classifier.failures import FailureReader, Refusal, is_response
from recov_env.core.fault_kinds import Event

PLAIN, ATOMIC = FailureReader(Classifier()), FailureReader(Classifier(), atomic=True)
IN_DOUBT = Refusal.NONE, Refusal.NONE
SHOWN = Refusal.SHOWN, Refusal.DECLARED
ONLY_IF_ATOMIC = Refusal.NONE, Refusal.DECLARED


class Scripted(BaseHTTPRequestHandler):
    """The query holds the reply: `status`, `body`, and headers. `first` is the first status."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = dict(parse_qsl(urlsplit(self.path).query))
        status, body = reply.pop("status"), reply.pop("body", "{}").encode()
        if "first" in reply and self.path not in self.server.seen:
            self.server.seen.add(self.path)
            status = reply.pop("first")
        if status == "hang":
            self.rfile.read(1)
        elif status == "garble":
            self.wfile.write(b"nonsense\r\n\r\n")
        elif status != "drop":
            self.send_response(int(status))
            for name, value in (reply | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server.seen = set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def make(status, **reply):
            port = deaf.getsockname()[1] if status == "refuse" else server.server_port
            return f"http://127.0.0.1:{port}/?{urlencode({'status': status} | reply)}"

        yield make
        server.shutdown()


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def with_httpx(url, method="POST", timeout=30):
    return httpx.request(method, url, timeout=timeout, follow_redirects=True, verify=False)


def with_async_httpx(url, method="POST", timeout=30):
    async def send():
        async with httpx.AsyncClient(timeout=timeout, follow_redirects=True, verify=False) as http:
            return await http.request(method, url)

    return asyncio.run(send())


def with_requests(url, method="POST", timeout=30):
    return requests.request(method, url, timeout=timeout)


def with_aiohttp(url, method="POST", timeout=30):
    async def send():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session:
            response = await session.request(method, url)
            await response.read()
            return response

    return asyncio.run(send())


def with_urllib(url, method="POST", timeout=30):
    with urllib.request.urlopen(urllib.request.Request(url, method=method), timeout=timeout):
        pass


def with_urllib3(url, method="POST", retries=False):
    with urllib3.PoolManager() as pool:
        return pool.request(method, url, retries=retries)


RETURNING = [with_httpx, with_async_httpx, with_requests, with_aiohttp]
every_client = pytest.mark.parametrize("send", [*RETURNING, with_urllib])


def caught(send, *arguments, **options):
    try:
        send(*arguments, **options).raise_for_status()
    except Exception as error:
        getattr(error, "close", int)()
        return error
    pytest.fail("the request did not fail")


def refusals(error):
    return PLAIN.of_error(error, {}).refusal, ATOMIC.of_error(error, {}).refusal


def returned_refusals(result):
    return PLAIN.of_result(result, {}).refusal, ATOMIC.of_result(result, {}).refusal


@every_client
@pytest.mark.parametrize(
    ("status", "event", "is_declined"),
    [
        (429, Event.RATE_LIMIT, False),
        (401, Event.AUTH, False),
        (403, Event.GONE, False),
        (410, Event.GONE, False),
        ("refuse", Event.OUTAGE, False),
        (400, Event.SCHEMA_DRIFT, True),
        (402, Event.GONE, True),
        (404, Event.GONE, True),
        (409, None, True),
        (412, None, True),
        (422, Event.SCHEMA_DRIFT, True),
    ],
)
def test_a_refused_post_is_shown(send, url, status, event, is_declined):
    error = caught(send, url(status))
    reading = PLAIN.of_error(error, {})
    assert refusals(error) == SHOWN
    assert (reading.fault and reading.fault.event, reading.is_declined) == (event, is_declined)


@every_client
@pytest.mark.parametrize("status", [408, 499, 500, 501, 502, 503, 504, "drop", "garble", "hang"])
def test_any_other_failure_is_in_doubt(send, url, status):
    error = caught(send, url(status), timeout=0.05 if status == "hang" else 30)
    assert refusals(error) == IN_DOUBT
    assert PLAIN.of_error(error, {}).fault.may_have_landed
    assert not PLAIN.of_error(error, {}).is_declined


@every_client
@pytest.mark.parametrize("redirect", [302, 303, 307])
@pytest.mark.parametrize("status", [429, 401, 503, "refuse"])
def test_nothing_after_a_redirect_is_a_refusal(send, url, redirect, status):
    assert refusals(caught(send, url(redirect, Location=url(status)))) == IN_DOUBT


def test_a_redirect_that_is_not_followed_is_no_refusal(url):
    error = caught(httpx.post, url(303, body="See: already exists", Location="/"), verify=False)
    assert refusals(error) == IN_DOUBT
    assert returned_refusals(requests.post(url(307), allow_redirects=False)) == IN_DOUBT


def test_a_hook_that_raises_does_not_hide_a_redirect(url):
    hooks = {"response": [lambda response: response.is_error and response.raise_for_status()]}
    with httpx.Client(event_hooks=hooks, follow_redirects=True, verify=False) as client:
        assert refusals(caught(client.post, url(307, Location=url(429)))) == IN_DOUBT


@every_client
@pytest.mark.parametrize("status", [429, 401, "refuse"])
def test_a_refused_poll_does_not_show_the_write(send, url, status):
    assert refusals(caught(send, url(status), "GET")) == ONLY_IF_ATOMIC


@every_client
def test_a_connection_error_without_its_traceback_shows_nothing(send, url):
    error = each = caught(send, url("refuse"))
    while each is not None:
        each = each.with_traceback(None).__context__
    assert refusals(error) == ONLY_IF_ATOMIC


def test_a_hosts_several_addresses_are_one_connection(url, monkeypatch):
    address = socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", 0)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [address, address])
    error = caught(with_async_httpx, url("refuse").replace("127.0.0.1", "localhost"))
    assert any(isinstance(each, ExceptionGroup) for each in related(error))
    assert refusals(error) == SHOWN


def test_a_clients_own_retry_spoils_the_refusal(url):
    retries = urllib3.Retry(1, allowed_methods=None)
    with requests.Session() as session:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retries))
        assert refusals(caught(session.post, url(429, first="drop"))) == IN_DOUBT
    assert returned_refusals(with_urllib3(url(401, first="drop"), retries=retries)) == IN_DOUBT


@pytest.mark.slow
@pytest.mark.parametrize("sdk", ["openai.OpenAI", "anthropic.Anthropic"])
def test_an_sdk_shows_a_refusal_only_of_its_first_request(url, sdk):
    module, name = sdk.split(".")

    def post(address, retries):
        with getattr(__import__(module), name)(api_key="none", max_retries=retries) as client:
            client.post(address, cast_to=object)

    soon = {"retry-after-ms": 1}
    assert refusals(caught(post, url(429), 0)) == SHOWN
    assert refusals(caught(post, url("refuse"), 0)) == SHOWN
    assert refusals(caught(post, url(429, first=503, sdk=name, **soon), 1)) == IN_DOUBT


def test_a_task_group_hides_its_other_writes(url):
    async def post(status):
        (await asyncio.to_thread(with_httpx, url(status, **{"Retry-After": 3}))).raise_for_status()

    async def both():
        async with asyncio.TaskGroup() as group:
            group.create_task(post(200))
            group.create_task(post(429))

    error = caught(asyncio.run, both())
    assert refusals(error) == IN_DOUBT
    assert ATOMIC.of_error(error, {}).fault == (Event.RATE_LIMIT, 3, True)


@pytest.mark.parametrize(
    ("first", "expected"), [("hang", IN_DOUBT), ("drop", IN_DOUBT), (503, IN_DOUBT), (401, SHOWN)]
)
def test_a_failure_that_the_tool_handled_still_counts(url, first, expected):
    def tool():
        try:
            with_httpx(url(first), timeout=0.05 if first == "hang" else 30).raise_for_status()
        except httpx.HTTPError:
            with_httpx(url(429)).raise_for_status()

    assert refusals(caught(tool)) == expected


def test_a_cause_shows_a_refusal_and_a_context_does_not(url):
    wrapped, later = RuntimeError("could not pay"), KeyError("receipt")
    wrapped.__cause__ = later.__context__ = caught(with_httpx, url(429))
    assert (refusals(wrapped), refusals(later)) == (SHOWN, IN_DOUBT)


def test_an_echo_in_the_body_decides_neither_the_fault_nor_the_wait(url):
    arguments = {"memo": "rate limit: try again in 50 minutes"}
    error = caught(with_httpx, url(400, body=f"Bad memo {arguments['memo']!r}"))
    assert PLAIN.of_error(error, arguments).fault == (Event.SCHEMA_DRIFT, None, False)
    assert PLAIN.of_error(error, {}).fault == (Event.RATE_LIMIT, 3000, False)


@pytest.mark.parametrize(
    ("body", "is_keyed_retry"),
    [
        ('{"error": {"code": "idempotency_key_in_use"}}', False),
        ("A request is outstanding for this Idempotency-Key", False),
        ("Conflict", True),
    ],
)
def test_a_key_in_use_is_waited_out(url, body, is_keyed_retry):
    reading = ATOMIC.of_error(caught(with_httpx, url(409, body=body)), {}, is_keyed_retry)
    assert reading == ((Event.RATE_LIMIT, 1, True), Refusal.NONE, False, None)


def test_a_failed_condition_is_no_fault_under_any_status(url):
    error = caught(with_httpx, url(400, body='{"__type": "ConditionalCheckFailedException"}'))
    assert PLAIN.of_error(error, {}) == (None, Refusal.SHOWN, True, None)


@every_client
@pytest.mark.parametrize(("said", "expected"), [("true", True), ("false", False), ("", None)])
def test_the_server_may_say_whether_to_retry(send, url, said, expected):
    error = caught(send, url(500, **{"Stripe-Should-Retry": said}))
    assert PLAIN.of_error(error, {}).should_retry is expected


@pytest.mark.parametrize("send", RETURNING)
def test_a_returned_response_is_read_like_a_raised_one(send, url):
    limited, accepted = send(url(429, **{"Retry-After": 3})), send(url(201))
    assert is_response(limited)
    assert is_response(accepted)
    assert PLAIN.of_result(accepted, {}) is None
    assert PLAIN.of_result(limited, {})[:2] == ((Event.RATE_LIMIT, 3, False), Refusal.SHOWN)
    assert returned_refusals(send(url(503))) == IN_DOUBT
    assert returned_refusals(send(url(429), "GET")) == ONLY_IF_ATOMIC
    assert returned_refusals(send(url(307, Location=url(429)))) == IN_DOUBT


@pytest.mark.parametrize("send", RETURNING)
def test_a_failure_under_a_200_counts_only_as_words(send, url):
    slack = send(url(200, body='{"ok": false, "error": "ratelimited"}'))
    partial = '{"data": {"a": {"id": 1}, "b": null}, "errors": [{"message": "Throttled"}]}'
    assert returned_refusals(slack) == ONLY_IF_ATOMIC
    assert returned_refusals(send(url(200, body=partial))) == IN_DOUBT
    assert returned_refusals(send(url(429, body=partial))) == IN_DOUBT


def test_urllib3s_response_hides_its_method(url):
    response = with_urllib3(url(429, **{"Retry-After": 3}))
    assert ATOMIC.of_result(response, {}).fault == (Event.RATE_LIMIT, 3, False)
    assert returned_refusals(response) == ONLY_IF_ATOMIC
    redirected = with_urllib3(url(307, Location=url(429)), retries=1)
    assert returned_refusals(redirected) == IN_DOUBT
    assert refusals(caught(with_urllib3, url("refuse"))) == SHOWN


def test_a_streamed_response_is_left_unread(url):
    with httpx.stream("POST", url(429), verify=False) as response:
        assert PLAIN.of_result(response, {}).refusal is Refusal.SHOWN
        assert not response.is_stream_consumed
    with requests.post(url(429), stream=True) as response:
        assert PLAIN.of_result(response, {}).refusal is Refusal.SHOWN
        assert response.raw.read() == b"{}"
