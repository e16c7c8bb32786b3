import json
import socket
import sqlite3
import subprocess
import sys
import threading
import urllib.request
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
import requests
import urllib3
from hypothesis import given
from hypothesis import strategies as st

from recov_env import faults
from recov_env.core.classifier import Classifier, reports_failure
from recov_env.core.fault_kinds import FAULT_TABLE, Event
from recov_env.envs.chat.wordings import WORDINGS, wordings
from recov_env.envs.live.errors import httpx_errors, requests_errors, tool_error

classify, classify_exception = Classifier().classify, Classifier().classify_exception


@pytest.mark.parametrize("hook", [lambda error: error, httpx_errors, requests_errors])
@pytest.mark.parametrize("kind", FAULT_TABLE)
def test_injected_errors_are_inverted(kind, hook):
    for wait in (None, 1, 503) if kind is Event.RATE_LIMIT else (None,):
        for reads, draw in [(False, 0.9), (True, 0), (True, 0.5), (True, 0.9)]:
            error = tool_error(kind, wait, reads, draw)
            in_doubt = kind in (Event.GLITCH, Event.TIMEOUT, Event.OPAQUE)
            expected = kind, wait, in_doubt or error.status in (500, 502)
            assert classify_exception(hook(error)) == expected
            assert classify(text=str(error)) == expected


@pytest.mark.parametrize("event", [event for event in WORDINGS if event is not Event.FLAGGED])
def test_the_environments_own_errors_are_classified(event):
    texts = [text.format(tool="get", seconds=2) for text in wordings(event, "train")]
    assert {text: classify(text=text).event for text in texts} == dict.fromkeys(texts, event)


@pytest.mark.parametrize(
    "error",
    [
        KeyError("rate_limit"),
        TypeError("got an unexpected keyword argument 'timeout'"),
        ValueError("timeout must be positive"),
        RuntimeError("timeout must be positive"),
        RuntimeError("user not found"),
        RuntimeError("insufficient balance"),
        RuntimeError("that room is currently unavailable"),
        RuntimeError("the venue is at capacity"),
        RuntimeError("orders are cut off at noon"),
        RuntimeError("premature withdrawal is not allowed"),
        RuntimeError("the corporate limit was reached"),
        RuntimeError("too many items in the cart"),
        RuntimeError("table 4 not found"),
        RuntimeError("the trial has expired"),
        RuntimeError("invalid coupon; try again later"),
        RuntimeError("got 500 results, over the most allowed (450)"),
        type("WriteInDoubtError", (faults.ToolError,), {})("timed out"),
        sqlite3.OperationalError("no such table: orders"),
        sqlite3.IntegrityError("UNIQUE constraint failed: rate_limit.id"),
        requests.exceptions.MissingSchema("Invalid URL"),
        FileNotFoundError("rate_limit.json"),
        faults.InvalidCallError("HTTP 400"),
        KeyboardInterrupt(),
        ExceptionGroup("two", [TimeoutError(), KeyError()]),
    ],
    ids=repr,
)
def test_a_bug_is_no_fault(error):
    assert classify_exception(error) is None


def named(found):
    return found and (found.event.name.lower(), found.may_have_landed)


@pytest.mark.parametrize(
    ("status", "text", "expected"),
    [
        (200, "used 12 tokens; the last run timed out", ("ok", True)),
        ("UNSET", "Password reset email sent", ("ok", True)),
        (0, "", ("ok", True)),
        (0, "socket hang up", ("glitch", True)),
        (403, "You have exceeded a secondary rate limit", ("rate_limit", False)),
        (400, "ThrottlingException", ("rate_limit", False)),
        (503, "SlowDown", ("rate_limit", False)),
        (500, "upstream rate limit", ("rate_limit", True)),
        (502, "connection refused", ("outage", True)),
        (503, "upstream connect error or disconnect/reset before headers", ("outage", True)),
        (403, "The security token included in the request is expired", ("auth", False)),
        (400, "Invalid page token", ("schema_drift", False)),
        (400, "timeout must be an integer", ("schema_drift", False)),
        (404, "Not Found for url: https://shop.test/rate_limit", ("gone", False)),
        (429, "insufficient_quota", ("gone", False)),
        (409, "that seat is no longer available", None),
        (14, "", ("outage", True)),
        ("UNAVAILABLE", "failed to connect to all addresses", ("outage", False)),
        ("StatusCode.DEADLINE_EXCEEDED", "", ("timeout", True)),
        ("8.0", "", ("rate_limit", False)),
        ("error", "rpc error: code = Unauthenticated desc = no", ("auth", False)),
        ("error", "", ("opaque", True)),
        ("", "true", ("opaque", True)),
        ("", "the shelf is full", None),
        ("error", "duplicate key value violates unique constraint", None),
        ("error", "Your card was declined.", None),
        (500, "duplicate key value violates unique constraint", ("outage", True)),
        (400, "Bad Request: chat not found", ("gone", False)),
        (400, "The continuation token is invalid", ("schema_drift", False)),
        (401, "Access denied", ("auth", False)),
        ("error", "UnknownHostException: shop.test", ("outage", False)),
        ("error", "Too many requests. Execution status unknown.", ("rate_limit", True)),
        ("error", "NOT_ENOUGH_REPLICAS_AFTER_APPEND", ("outage", True)),
        ("error", "Too many new orders", ("rate_limit", True)),
        ("error", "timed out, and then could not authenticate", ("auth", True)),
        ("error", "WRONGPASS", ("auth", True)),
        ("error", "description is too long", ("schema_drift", True)),
        ("error", "the query took too long", ("timeout", True)),
        ("error", "Couldn\N{RIGHT SINGLE QUOTATION MARK}t find the page", ("gone", True)),
        ("40P01", "", ("glitch", False)),
        ("23505", "key (name)=(rate limit)", None),
        ("40001", "invalid credential", ("auth", False)),
        ("error", "SQLSTATE[55P03]: canceling statement due to lock timeout", ("glitch", False)),
        ("error", "could not commit (SQLSTATE 40003)", ("glitch", True)),
        ("SMTP 421", "", ("outage", True)),
        (451, "451 4.3.0 Local error", ("outage", True)),
        (451, "Unavailable For Legal Reasons", ("gone", False)),
        (554, "SMTPDataError: Transaction failed", None),
        ("error", "552 5.2.2 Quota exceeded", None),
        ("error", "(535, b'Not accepted')", ("auth", True)),
    ],
)
def test_status_and_text_are_read_together(status, text, expected):
    assert named(classify(status=status, text=text)) == expected


def test_a_flag_says_only_whether_it_failed():
    assert classify(failed=False, text="timed out").event is Event.OK
    assert classify(failed=False, status=503).event is Event.OUTAGE
    assert classify(failed=True, status=200).event is Event.OPAQUE
    assert classify(exception_type="httpx.ConnectTimeout") == (Event.TIMEOUT, None, False)


@pytest.mark.parametrize(
    ("headers", "text", "seconds"),
    [
        ({"Retry-After": "7"}, "try again in 1s", 7),
        ({"Retry-After": "Tue, 14 Nov 2023 22:13:50 GMT"}, "", 30),
        ({"Retry-After": "Tue, 14 Nov 2023 22:00:00 GMT"}, "", 0),
        ({"Retry-After": "soon"}, "", None),
        ({"retry-after": "2", "retry-after-ms": "1500"}, "", 1.5),
        ({"X-RateLimit-Reset": "1700000045", "X-RateLimit-Remaining": "0"}, "", 45),
        (
            {"x-ratelimit-reset-tokens": "1m30s", "x-ratelimit-remaining-tokens": "0"}
            | {"x-ratelimit-reset-requests": "9h", "x-ratelimit-remaining-requests": "12"},
            "",
            90,
        ),
        ({"RateLimit": "limit=100, remaining=0, reset=30"}, "", 30),
        ({"RateLimit": '"day";r=9;t=5000, "burst,t=1";r=0;t=12;pk=:cD0x:'}, "", 12),
        ({"RateLimit": '"day";r=9;t=5000'}, "", None),
        ({"RateLimit": '"burst";r=0;t=12', "Retry-After": "20"}, "", 20),
        ({"RateLimit-Reset": "8", "RateLimit-Remaining": "0"}, "", 8),
        ({}, "Take a break for 14 minutes before trying again.", 840),
        ({}, "Please try again in 1.5s.", 1.5),
        ({}, "Please try again in 20ms.", 0.02),
        ({}, "{'retryDelay': '17s'}", 17),
        ({}, "Retry after 2026-01-01T00:00:00Z", None),
    ],
)
def test_the_wait_is_found(headers, text, seconds):
    assert classify(status=429, text=text, headers=headers, now=1.7e9).retry_after == seconds


class Failing(BaseHTTPRequestHandler):
    def do_GET(self):
        what = self.path.split("/")[1]
        if what == "hang":
            self.rfile.read(1)
        elif what != "drop":
            self.send_response(200 if what == "cut" else int(what))
            self.send_header("Content-Length", "99" if what == "cut" else "2")
            if what in ("429", "403"):
                self.send_header("Retry-After", "3")
            self.end_headers()
            self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def urls():
    with ThreadingHTTPServer(("127.0.0.1", 0), Failing) as server, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        ports = {True: deaf.getsockname()[1], False: server.server_port}
        yield lambda what: f"http://127.0.0.1:{ports[what == 'refuse']}/{what}"
        server.shutdown()


def with_httpx(url, timeout):
    httpx.get(url, timeout=timeout, trust_env=False, verify=False).raise_for_status()


def with_requests(url, timeout):
    with requests.Session() as session:
        session.trust_env = False
        session.get(url, timeout=timeout).raise_for_status()


def with_urllib(url, timeout):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=timeout) as response:
        response.read()


def with_urllib3(url, timeout):
    with urllib3.PoolManager() as pool:
        pool.request("GET", url, timeout=timeout, retries=0)


def with_openai(url, timeout):
    import openai

    http = openai.DefaultHttpxClient(trust_env=False, verify=False)
    with openai.OpenAI(base_url=url, api_key="none", max_retries=0, http_client=http) as client:
        client.models.list(timeout=timeout)


BROKEN = {
    "refuse": (Event.OUTAGE, None, False),
    "drop": (Event.GLITCH, None, True),
    "cut": (Event.GLITCH, None, True),
    "hang": (Event.TIMEOUT, None, True),
}
ANSWERED = {
    "429": (Event.RATE_LIMIT, 3, False),
    "403": (Event.RATE_LIMIT, 3, False),
    "503": (Event.OUTAGE, None, False),
    "502": (Event.OUTAGE, None, True),
    "401": (Event.AUTH, None, False),
    "409": None,
}


@pytest.mark.parametrize(
    "get",
    [
        *(with_httpx, with_requests, with_urllib, with_urllib3),
        pytest.param(with_openai, marks=pytest.mark.slow),
    ],
)
def test_real_clients_errors_are_read(get, urls):
    expected, found = BROKEN if get is with_urllib3 else BROKEN | ANSWERED, {}
    for what in expected:
        try:
            get(urls(what), 0.1 if what == "hang" else 30)
        except Exception as error:
            found[what] = classify_exception(error)
            getattr(error, "close", int)()
    assert found == expected


@pytest.mark.slow
def test_real_grpc_errors_are_read():
    from concurrent.futures import ThreadPoolExecutor

    import grpc

    # A google.rpc.Status whose RetryInfo holds 200.5 s.
    info = b"\n(type.googleapis.com/google.rpc.RetryInfo"
    info += b"\x12\x0b\n\t\x08\xc8\x01\x10\x80\xca\xb5\xee\x01"

    def fail(code, context):
        if code == b"RESOURCE_EXHAUSTED":
            context.set_trailing_metadata([("grpc-status-details-bin", b"\x08\x08\x1a7" + info)])
        context.abort(grpc.StatusCode[code.decode()], "no")

    def call(port, code):
        options = [("grpc.enable_http_proxy", 0)]
        with (
            grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel,
            pytest.raises(grpc.RpcError) as caught,
        ):
            channel.unary_unary("/shelf/get")(code, timeout=30)
        return classify_exception(caught.value)

    methods = {"get": grpc.unary_unary_rpc_method_handler(fail)}
    with ThreadPoolExecutor(1) as pool, socket.socket() as deaf:
        server = grpc.server(pool, [grpc.method_handlers_generic_handler("shelf", methods)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        found = [call(port, code) for code in (b"RESOURCE_EXHAUSTED", b"UNAVAILABLE", b"ABORTED")]
        server.stop(None).wait()
        deaf.bind(("127.0.0.1", 0))
        assert call(deaf.getsockname()[1], b"") == (Event.OUTAGE, None, False)
    assert found == [
        (Event.RATE_LIMIT, 200.5, False),
        (Event.OUTAGE, None, True),
        (Event.GLITCH, None, True),
    ]


def shaped(name, text="", **attributes):
    return type(name, (Exception,), attributes)(text)


def caused(outer, inner):
    outer.__cause__ = inner
    return outer


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ConnectionRefusedError(), (Event.OUTAGE, None, False)),
        (ConnectionError(), (Event.GLITCH, None, True)),
        (socket.gaierror(-2, "no"), (Event.OUTAGE, None, False)),
        (httpx.ConnectTimeout("timed out"), (Event.TIMEOUT, None, False)),
        (json.JSONDecodeError("Expecting value", "", 0), (Event.GLITCH, None, True)),
        (sqlite3.OperationalError("database is locked"), (Event.GLITCH, None, True)),
        (RuntimeError("Rate limit hit; try again in 2 s"), (Event.RATE_LIMIT, 2, False)),
        (Exception("HTTP 500: rate limit"), (Event.RATE_LIMIT, None, True)),
        (caused(ValueError("no order"), TimeoutError()), (Event.TIMEOUT, None, True)),
        (ExceptionGroup("", [ExceptionGroup("", [TimeoutError()])]), (Event.TIMEOUT, None, True)),
        (
            shaped(
                "ClientError", "(SlowDown)", response={"ResponseMetadata": {"HTTPStatusCode": 503}}
            ),
            (Event.RATE_LIMIT, None, False),
        ),
        (
            shaped("Busy", code=429, details=[SimpleNamespace(retry_delay=timedelta(seconds=4))]),
            (Event.RATE_LIMIT, 4, False),
        ),
        (shaped("Odd", status=502, headers=property(lambda _: 1 / 0)), (Event.OUTAGE, None, True)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_exceptions_are_read_by_their_shape(error, expected):
    assert classify_exception(error) == expected


def test_a_users_rules_come_first(tmp_path):
    (file := tmp_path / "rules.yaml").write_text(
        "- {text: SHELF IS FULL, kind: rate_limit, retry_after: 5, may_have_landed: false}\n"
        "- {status: 404, kind: not_a_fault}\n"
        "- {status: 200, pattern: 'E\\d+', kind: outage}\n"
        "- {exception: LookupError, kind: gone}\n"
    )
    mine = Classifier.of(file)
    assert mine.classify(status=500, text="the shelf is full") == (Event.RATE_LIMIT, 5, False)
    assert mine.classify(status=200, text="the shelf is full").event is Event.OK
    assert mine.classify(text="shelf\N{NO-BREAK SPACE}is full").event is Event.RATE_LIMIT
    assert mine.classify(status="404.0") is None
    assert mine.classify(status=200, text="E17").event is Event.OUTAGE
    assert mine.classify_exception(KeyError()) == (Event.GONE, None, True)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"text": "a"}, "must be a list of rules"),
        ([{"kind": "gone"}], "rule 1: needs a status"),
        ([{"text": "a", "kind": "ratelimit"}], "did you mean 'rate_limit'"),
        ([{"pattern": "(", "kind": "gone"}], "not a regular expression"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(rules, cause):
    with pytest.raises(ValueError, match=cause):
        Classifier.of(rules)


@pytest.mark.parametrize(
    "result",
    [
        "Error: ValueError('no')\n Please fix your mistakes.",
        "Error invoking tool 'pay' with kwargs {} with error:\n no",
        "Tool 'pay' failed after 3 attempts with OSError: no. Please try again.",
        "An error occurred while running the tool. Please try again. Error: no",
        "No such order\n\nFix the errors and try again.",
        "Error executing tool pay: no",
        "MCP error -32602: no",
        '{"error": "no", "code": 7}',
        {"isError": True, "content": []},
    ],
)
def test_a_frameworks_words_for_a_failure_are_one(result):
    assert reports_failure(result)


@pytest.mark.parametrize(
    "result",
    [
        "Ticket 7: Error: the export timed out",
        "Error rates fell by 3% this week.",
        "No errors found",
        '{"error": null, "data": {}}',
        '{"job": 7, "status": "error", "error": "disk full"}',
        '{"result": "Error: 7 is the id of the ticket"}',
        "404",
        None,
    ],
)
def test_a_result_that_mentions_an_error_is_no_failure(result):
    assert not reports_failure(result)


@given(st.text(), st.text(), st.sampled_from([408, 500, 502, 504]))
def test_no_text_undoes_a_success_or_a_doubt(text, header, status):
    assert classify(status=201, text=text).event is Event.OK
    found = classify(status=status, text=text, headers={"Retry-After": header})
    assert found.may_have_landed
    assert found.retry_after is None or found.retry_after >= 0
    assert classify_exception(KeyError(text)) is None
    assert reports_failure(text) in (True, False)


@pytest.mark.slow
def test_it_loads_no_client_and_no_numba():
    code = "import sys, recov_env.core.classifier; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "scipy", "httpx", "requests", "grpc"} & set(loaded)
