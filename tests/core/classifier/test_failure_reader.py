"""Failures that have little but words, and what users and frameworks declare."""

import dataclasses
import json
from email.message import EmailMessage
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recov_env import faults
from recov_env.core.classifier import Classifier
from recov_env.core.classifier.failures import FailureReader, Refusal, is_control_flow, is_response
from recov_env.core.fault_kinds import Event

PLAIN, ATOMIC = FailureReader(Classifier()), FailureReader(Classifier(), atomic=True)


def chained(error, cause=None, context=None):
    error.__cause__, error.__context__ = cause, context
    return error


@pytest.mark.parametrize(
    ("text", "event", "is_declined"),
    [
        ("Rate limit exceeded", Event.RATE_LIMIT, False),
        ("HTTP 401", Event.AUTH, False),
        ("connect ECONNREFUSED 127.0.0.1:5432", Event.OUTAGE, False),
        ("database is locked", Event.GLITCH, False),
        ("Deadlock found when trying to get lock", Event.GLITCH, False),
        ("ERROR: try again (SQLSTATE 40001)", Event.GLITCH, False),
        ("Request failed with status code 422", Event.SCHEMA_DRIFT, True),
        ("Your card was declined.", None, True),
        ("The conditional request failed", None, True),
        ("550 5.1.1 User unknown", None, True),
    ],
)
def test_words_are_a_refusal_only_of_an_atomic_tool(text, event, is_declined):
    fault, refusal, declined, _ = ATOMIC.of_error(RuntimeError(text), {})
    assert (fault and fault.event, refusal, declined) == (event, Refusal.DECLARED, is_declined)
    assert PLAIN.of_error(RuntimeError(text), {}).refusal is Refusal.NONE


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("driver error 7"),
        RuntimeError("service unavailable"),
        RuntimeError("HTTP 503: rate limit"),
        RuntimeError("HTTP 429, after HTTP 502"),
        RuntimeError("timed out, and then hit the rate limit"),
        RuntimeError("rate limit: the batch was partially applied"),
        RuntimeError("(421, b'4.7.0 Rate limit; closing')"),
        RuntimeError("HTTP 409: this idempotency key is in use"),
        RuntimeError([{"message": "Throttled", "path": ["refund", "receipt"]}]),
        KeyError("rate limit"),
        ConnectionResetError(),
        httpx.ConnectTimeout("timed out"),
        faults.OutageError("connection refused"),
        faults.GlitchError("reset"),
        faults.ToolError("rate limit"),
        faults.WriteInDoubtError("rate limit"),
        chained(RuntimeError("service unavailable"), context=TimeoutError()),
        chained(RuntimeError("rate limit"), context=chained(KeyError(), context=TimeoutError())),
        chained(faults.RateLimitError("wait"), cause=TimeoutError()),
        chained(faults.OutageError("down"), cause=faults.RateLimitError("wait")),
        chained(RuntimeError("rate limit"), cause=ExceptionGroup("", [KeyError()])),
        ExceptionGroup("", [faults.RateLimitError("wait")]),
        type("QueryError", (Exception,), {"errors": [], "data": {"a": 1}})("Throttled"),
    ],
    ids=repr,
)
def test_doubt_is_the_default_even_for_an_atomic_tool(error):
    assert ATOMIC.of_error(error, {}).refusal is Refusal.NONE


@pytest.mark.parametrize(
    "kind", [faults.RateLimitError, faults.AuthError, faults.SchemaDriftError, faults.GoneError]
)
def test_our_own_refusals_are_declared_and_may_go_to_a_fallback(kind):
    assert PLAIN.of_error(kind("no"), {})[1:3] == (Refusal.DECLARED, False)


def test_a_group_has_the_fault_on_which_its_members_agree():
    limits = [faults.RateLimitError("wait", 2), faults.RateLimitError("wait", 5)]
    assert PLAIN.of_error(ExceptionGroup("", limits), {}).fault == (Event.RATE_LIMIT, 5, True)
    assert PLAIN.of_error(ExceptionGroup("", [*limits, TimeoutError()]), {}).fault is None


def test_a_rule_declares_a_refusal_or_a_doubt():
    rules = [
        {"text": "queued", "kind": "rate_limit", "may_have_landed": True},
        {"text": "shelf is full", "kind": "outage", "may_have_landed": False},
        {"text": "满了", "kind": "outage", "may_have_landed": False},
        {"exception": "ConnectTimeout", "kind": "outage", "may_have_landed": False},
        {"text": "sent before", "kind": "ok"},
    ]
    reader = FailureReader(Classifier.of(rules))

    def refusal(error, **arguments):
        return reader.of_error(error, arguments).refusal

    assert refusal(ValueError("shelf is full")) is Refusal.DECLARED
    assert refusal(httpx.ConnectTimeout("timed out")) is Refusal.DECLARED
    assert refusal(ValueError("shelf is full"), memo="the shelf is full") is Refusal.NONE
    assert refusal(ValueError("bad memo: 满了"), memo="满了") is Refusal.NONE
    assert refusal(ExceptionGroup("", [ValueError("shelf is full")])) is Refusal.NONE
    assert refusal(chained(ValueError("shelf is full"), context=TimeoutError())) is Refusal.NONE
    assert refusal(faults.RateLimitError("queued")) is Refusal.NONE
    assert refusal(faults.RateLimitError("queued"), status="queued") is Refusal.NONE
    assert reader.of_result("Error: sent before", {}) is None


MEMO = 'Café "Zoë":\nthrottled by the rate limit, so try again in 5 minutes, and then go home'


@pytest.mark.parametrize(
    "quoted",
    [str, repr, ascii, json.dumps, quote, str.upper, lambda memo: f"...{memo[12:60]}..."],
    ids=["str", "repr", "ascii", "json", "url", "upper", "cut"],
)
def test_an_echo_in_any_form_tells_nothing(quoted):
    error = RuntimeError(f"could not post {quoted(MEMO)}")
    assert ATOMIC.of_error(error, {"memo": MEMO}) == (None, Refusal.NONE, False, None)


@dataclasses.dataclass
class Note:
    text: str


def letter(subject):
    message = EmailMessage()
    message["Subject"] = subject
    return message


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([{"lines": ("rate limit",)}], "bad line: rate limit"),
        (Note("rate limit"), "bad note: rate limit"),
        (letter("rate limit"), "bad subject: rate limit"),
        (Path("rate_limit"), "No such file: rate_limit"),
        (b"throttled", "bad bytes: b'throttled'"),
        (429, "Error: 429 is more than the balance"),
    ],
)
def test_an_echo_of_any_argument_tells_nothing(value, text):
    assert ATOMIC.of_error(RuntimeError(text), {}).fault.event is Event.RATE_LIMIT
    assert ATOMIC.of_error(RuntimeError(text), {"a": value})[:2] == (None, Refusal.NONE)


def test_words_beside_an_echo_still_count():
    error = RuntimeError("Could not post 'hello there'. Take a break for 14 minutes.")
    arguments = {"text": "hello there", "count": 14, "cycle": []}
    arguments["cycle"].append(arguments)
    assert ATOMIC.of_error(error, arguments).fault == (Event.RATE_LIMIT, 840, False)


def test_an_argument_cannot_hide_a_timeout():
    error = RuntimeError("timed out, and then hit the rate limit")
    assert ATOMIC.of_error(error, {"memo": "timed out"}).refusal is Refusal.NONE


CUES = ["rate limit", "HTTP 429", "connection refused", "deadlock", "token expired", "\n", "é"]


@given(st.lists(st.sampled_from(CUES) | st.text()).map(" ".join), st.sampled_from([str, repr]))
def test_no_argument_makes_a_refusal(memo, quoted):
    error = RuntimeError(f"could not save {quoted(memo)}")
    assert ATOMIC.of_error(error, {"memo": memo}).refusal is Refusal.NONE


THROTTLED = [{"message": "Throttled"}]


@pytest.mark.parametrize(
    ("result", "event", "refusal"),
    [
        ("Error: timed out", Event.TIMEOUT, Refusal.NONE),
        ("Error: 503", Event.OUTAGE, Refusal.NONE),
        ("Error: no such order", None, Refusal.NONE),
        ("Error: rate limit exceeded", Event.RATE_LIMIT, Refusal.DECLARED),
        ({"error": "no", "status": 429}, Event.RATE_LIMIT, Refusal.DECLARED),
        ('{"error": "no", "code": 503}', Event.OUTAGE, Refusal.NONE),
        ({"ok": False, "error": "ratelimited"}, Event.RATE_LIMIT, Refusal.DECLARED),
        ({"errors": THROTTLED, "extensions": {}}, Event.RATE_LIMIT, Refusal.DECLARED),
        ({"errors": THROTTLED, "data": {"a": 1}}, Event.RATE_LIMIT, Refusal.NONE),
        (json.dumps({"errors": THROTTLED, "data": {"a": None}}), Event.RATE_LIMIT, Refusal.NONE),
        (
            {"errors": [{"message": "Throttled", "path": ["a"]}], "data": None},
            Event.RATE_LIMIT,
            Refusal.NONE,
        ),
        (TimeoutError(), Event.TIMEOUT, Refusal.NONE),
    ],
    ids=repr,
)
def test_a_returned_failure_is_read(result, event, refusal):
    reading = ATOMIC.of_result(result, {})
    assert (reading.fault and reading.fault.event, reading.refusal) == (event, refusal)
    assert PLAIN.of_result(result, {}).refusal is Refusal.NONE


@pytest.mark.parametrize(
    "result",
    [
        *(None, 7, [], b"Error:", "Refunded", Note("Error: 503")),
        *({"id": 7, "status": "error"}, {"status": "paid"}, {"data": {"a": 1}, "errors": []}),
    ],
    ids=repr,
)
def test_an_ordinary_result_is_a_success(result):
    assert ATOMIC.of_result(result, {}) is None
    assert not is_response(result)


@pytest.mark.slow
def test_an_mcp_result_that_failed():
    from mcp.types import CallToolResult, TextContent

    content = [TextContent(type="text", text="rate limit exceeded")]
    assert ATOMIC.of_result(CallToolResult(content=content), {}) is None
    failed = CallToolResult(content=content, is_error=True)
    assert ATOMIC.of_result(failed, {}).fault.event is Event.RATE_LIMIT


@pytest.mark.slow
def test_a_frameworks_pause_is_control_flow_unless_a_fault_led_to_it():
    from langgraph.errors import GraphInterrupt, ParentCommand
    from langgraph.types import Command
    from mcp.shared.exceptions import UrlElicitationRequiredError
    from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry

    pauses = [GraphInterrupt(), ParentCommand(Command()), ApprovalRequired(), CallDeferred()]
    for pause in [*pauses, UrlElicitationRequiredError([])]:
        assert is_control_flow(pause)
        assert is_control_flow(chained(pause, context=KeyError("approved")))
        assert not is_control_flow(chained(pause, context=TimeoutError()))
        assert not is_control_flow(chained(pause, cause=faults.RateLimitError("wait")))
    assert not is_control_flow(ModelRetry("try again"))
    assert not is_control_flow(ExceptionGroup("", [GraphInterrupt()]))
    assert not is_control_flow(type("ApprovalRequired", (Exception,), {})())
