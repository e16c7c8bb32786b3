"""The proxy's guard, line by line: alone, and in front of injected faults."""

import json
import time

import pytest
from live_support import quietly
from proxy_support import READ, WRITE, listing, outcomes, text

from recov_env import faults, live

QUICK = {"deadline": 1, "tick": 0.05}
TIMED_OUT = text("The request timed out", isError=True)
NOTHING = text("null")
CHECKED = {"pay": {"check": "find", "settles_within": 0}}

NO_FAULTS = [
    {"result": text("ENOENT: no such file or directory", isError=True)},
    {"result": text("The name is too long", isError=True)},
    {"result": text("No note 'connection reset'", isError=True)},
    {"result": text("Error executing tool pay", isError=True)},
    {"error": {"code": [], "message": None, "data": 3}},
    {"error": {"code": -32602, "message": "Output validation error: no structured content"}},
]
NOT_RUN = [
    {"result": {"resultType": "input_required", "requestState": "1"}},
    {"result": text("Unknown tool: pay", isError=True)},
    {"result": text("Error executing tool pay: 1 validation error for payArguments", isError=True)},
    {"result": text("MCP error -32602: Input validation error: timeout", isError=True)},
    {"error": {"code": -32602, "message": "rate_limit must be a number"}},
    {"error": {"code": -32042, "message": "Visit this page first"}},
]


def passes(session, name, reply):
    session.start(name, token={"notes": ["connection reset"]})
    request = session.answer(**reply)
    assert session.client.read() == {"jsonrpc": "2.0", "id": request["id"], **reply}


@pytest.mark.parametrize("reply", [{"result": text("ok")}, *NOT_RUN], ids=str)
def test_a_result_or_a_call_that_was_not_run_passes_as_it_was_sent_with_no_doubt(guarding, reply):
    session = guarding()
    for _ in range(2):
        passes(session, "pay", reply)
    assert session.report() is None


@pytest.mark.parametrize("reply", [*NO_FAULTS, {"result": text("Error: timed out")}], ids=str)
def test_any_other_error_passes_as_it_was_sent_and_leaves_a_write_in_doubt(guarding, reply):
    session = guarding()
    for name in "get", "get", "pay":
        passes(session, name, reply)
    session.start("pay", token={"notes": ["connection reset"]})
    assert "pay was not sent" in session.error()
    session.delivered("pay", id=8)
    assert session.report() is None


@pytest.mark.parametrize("words", ["HTTP 404 Not Found", "Your card was declined"])
def test_an_atomic_tools_refusal_leaves_no_doubt(guarding, words):
    session = guarding({"pay": {"atomic": True}})
    for _ in range(2):
        passes(session, "pay", {"result": text(words, isError=True)})


@pytest.mark.parametrize(
    "reply",
    [
        {"result": text("HTTP 429 Too Many Requests", isError=True)},
        {"error": {"code": -32600, "message": "The bank timed out"}},
    ],
    ids=str,
)
def test_words_alone_do_not_let_a_write_be_sent_again(guarding, reply):
    session = guarding()
    session.start("pay")
    session.answer(**reply)
    assert "may or may not have landed" in session.error()
    assert session.report() is None


def test_a_call_that_lacks_an_argument_does_not_hold_back_the_mended_one(guarding):
    session = guarding()
    session.request("tools/call", name="pay", arguments={"token": "a"})
    session.answer(result=text("id is required", isError=True))
    assert session.client.read()["result"] == text("id is required", isError=True)
    session.delivered("pay", token="a")


def test_a_tools_name_is_no_fault(guarding):
    session = guarding(tools=[listing("get_rate_limit", READ)])
    refusal = text("Error executing tool get_rate_limit: no such user", isError=True)
    session.delivered("get_rate_limit", refusal)


def test_a_retry_has_a_new_id_and_waits_as_the_server_asks(guarding):
    session = guarding({"pay": {"atomic": True}})
    session.start("pay")
    first = session.answer(error={"code": 429, "message": "No", "data": {"retry_after": 0.15}})
    began = time.monotonic()
    second = session.answer(result=text("paid"))
    assert time.monotonic() - began >= 0.15
    assert (second["id"] != first["id"], second["params"]) == (True, first["params"])
    assert session.client.read() == {"jsonrpc": "2.0", "id": first["id"], "result": text("paid")}


def test_a_retry_has_the_clients_own_bytes(guarding):
    session, params = guarding(), b'{"name":"get", "arguments":{"id":12345678901234567.890}}'
    session.client.write(b'{ "params":%s , "id" : 2,"method":"tools/call"}\n' % params)
    session.answer(result=text("connection reset", isError=True))
    retry = session.server.line()
    assert params in retry
    session.server.write(b'{"result":{"id":1.50},"id":"%s"}\n' % json.loads(retry)["id"].encode())
    assert session.client.line() == b'{"result":{"id":1.50},"id":2}\n'


def test_a_check_that_cannot_tell_leaves_the_write_in_doubt_across_list_changes(guarding):
    session = guarding(CHECKED)
    session.start("pay")
    session.answer(result=NOTHING)
    session.answer(result=TIMED_OUT)
    session.answer(result=text("No such account", isError=True))
    assert "may or may not have landed" in session.error()
    session.list([listing("pay", WRITE, description="new")])  # and its check has gone
    session.start("pay")
    assert "may or may not have landed" in session.error()
    session.list()
    session.start("pay")
    assert session.answer(error={"code": -32602, "message": "?"})["params"]["name"] == "find"
    assert "may or may not have landed" in session.error()
    session.start("pay")
    session.answer(result=NOTHING)
    assert session.answer(result=text("paid"))["params"]["name"] == "pay"
    assert session.client.read()["result"] == text("paid")


def test_a_check_that_fails_beforehand_stops_the_write_and_leaves_no_doubt(guarding):
    session = guarding(CHECKED)
    session.start("pay")
    session.answer(result=text("No such account", isError=True))
    assert "pay was not sent, as its check failed beforehand" in session.error()
    session.start("pay")
    session.answer(result=NOTHING)
    session.answer(result=text("paid"))
    assert session.client.read()["result"] == text("paid")


@pytest.mark.parametrize(
    ("before", "after"),
    [("paid", "paid"), ("null", '{"data": []}'), ("null", "not found"), ("null", "Error: 503")],
)
def test_a_check_proves_only_a_change_from_nothing_to_something(guarding, before, after):
    session = guarding(CHECKED)
    session.start("pay")
    session.answer(result=text(before))
    session.answer(result=TIMED_OUT)
    if before == "null":
        session.answer(result=text(after))
    assert "may or may not have landed" in session.error()
    assert session.report() is None


def test_a_check_that_two_writes_share_does_not_give_one_the_others_result(guarding):
    find = {"name": "find", "inputSchema": {"properties": {"id": {}}}}
    session = guarding(CHECKED, [listing("pay", WRITE), find])
    session.start("pay", token="first")
    session.answer(result=NOTHING)
    lost = session.server.read()
    session.start("pay", token="second")
    session.answer(result=NOTHING)
    session.answer(result=text("paid"))
    assert session.client.read()["result"] == text("paid")
    session.server.send(id=lost["id"], result=TIMED_OUT)
    session.answer(result=text("one payment"))
    assert "may or may not have landed" in session.error()


def test_a_check_gets_the_arguments_that_it_names_and_its_own(guarding):
    log = {"name": "log", "inputSchema": {"properties": {"id": {}, "of": {}, "full": {}}}}
    pay = listing("pay", WRITE, outputSchema={"type": "object"})
    declared = {"check": "log", "found": "{token}", "check_arguments": {"of": "{id}"}}
    declared |= {"precheck": False, "settles_within": 0}
    session = guarding({"pay": declared})
    assert "outputSchema" not in session.list([pay, log])["tools"][0]
    session.start("pay", token="Add notes")
    session.answer(result=TIMED_OUT)
    asked = session.answer(result=text("1. Add notes"))["params"]
    assert asked == {"name": "log", "arguments": {"id": 7, "full": False, "of": 7}}
    result = session.client.read()["result"]
    assert (result["isError"], result["content"][0]["text"][-12:]) == (False, "1. Add notes")


def test_a_fallbacks_refusal_does_not_pass_for_the_tools_own_error(guarding):
    session, gone = guarding({"get": {"fallback": "copy"}}), text("HTTP 410 Gone", isError=True)
    refused = "Error: get failed. Its helper copy failed with: Bad id"
    for fallen, expected in (text("ok"), "ok"), (text("Bad id", isError=True), refused):
        session.start("get")
        session.answer(result=gone)
        assert session.answer(result=fallen)["params"]["name"] == "copy"
        result = session.client.read()["result"]
        assert (result["content"][0]["text"], result.get("isError")) == (
            expected,
            fallen.get("isError"),
        )


def test_a_resend_under_another_key_is_refused_and_under_its_own_is_sent(guarding):
    session = guarding({"pay": {"key": "token"}})
    session.start("pay", token="first")
    session.cancel(session.server.read()["id"])
    session.start("pay", token="second")
    assert "pay was not sent" in session.error()
    session.start("pay", token="first")
    assert session.answer(result=text("paid"))["params"]["arguments"]["token"] == "first"
    assert session.client.read()["result"] == text("paid")


def test_a_cancellation_ends_a_wait(guarding):
    session = guarding()
    session.start("get")
    first = session.answer(result=text("HTTP 429. Retry-After: 0.3", isError=True))
    session.server.send(method="marker")  # once it is through, so is the error
    session.client.read()
    session.client.send(method="notifications/cancelled", params={"requestId": first["id"]})
    session.server.read()
    time.sleep(0.4)
    assert session.report() is None  # and no line is left over


def test_with_no_injection_a_real_fault_takes_real_time_and_a_run_is_stored(connect):
    session = connect(inject=0, guarded=True, costs=QUICK)
    session.list()
    session.start("get")
    session.answer(result=text("HTTP 429. Retry-After: 0.15", isError=True))
    began = time.monotonic()
    session.answer(result=text("ok"))
    assert time.monotonic() - began >= 0.15
    assert session.client.read()["result"] == text("ok")
    assert session.report()["incidents"] == 0


@pytest.mark.slow
def test_an_agent_behind_it_scores_as_it_does_under_live_evaluate(connect):
    settings = {"noise": 0.3, "inject": 1, "seed": 3, "turn_seconds": 2, "guarded": True}

    def get(id): ...

    def agent(episode):
        tools = episode.tools()
        try:
            tools["get"](7)
        except faults.ToolError:
            return tools["give_up"]()
        return tools["finish"]()

    expected = quietly(agent, [live.Tool(get, "read")], episodes=12, **settings).to_dict()
    for _ in range(12):
        session = connect(controls=True, **settings)
        session.list()
        session.start("get")
        while session.server.is_silent() and session.client.is_silent():
            time.sleep(0.01)
        if session.client.is_silent():
            session.answer(result=text("ok"))
        session.control("give_up" if session.client.read()["result"].get("isError") else "finish")
        report = session.report()
    assert outcomes(report)["success"] >= 6
    assert {name for name in expected if report[name] != expected[name]} == {"settings"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--guarded"], "give --inject too. To protect a real server, use --guard"),
        (["--guard", "--inject", "0.3"], "takes no --inject"),
        (["--guard", "--guarded"], "takes no --guarded"),
        (["--guard", "--out", "runs"], "takes no --out"),
        (["--rules", "rules.yaml"], "give --guard too"),
        (["--guard", "--rules", "absent.yaml"], "absent.yaml"),
        (["--journal", "journal.sqlite"], "--journal is only for --guard"),
        (["--guarded", "--inject", "0", "--scope", "a"], "--scope is only for --guard"),
        (
            ["--guard", "--journal", "mysql://me:secret@db"],
            "or a postgresql:// URL, not mysql://\n",
        ),
        (["--guard", "--deadline", "0"], "deadline must be"),
        (["--deadline", "2.5"], "whole number of ticks"),
    ],
)
def test_guarding_and_injecting_cannot_be_mixed_up(recov, arguments, message):
    status, printed, error = recov("proxy", *arguments, "--", "never-started")
    assert (status, printed, message in error) == (2, "", True)


@pytest.mark.parametrize(
    ("arguments", "seconds"),
    [([], 45), *((["--deadline", each], each) for each in (60, 2.5, 900, 0.01))],
)
def test_by_default_it_gives_up_before_a_client_does(recov, arguments, seconds):
    _, _, error = recov("proxy", "--guard", *arguments, "--", "no-such-server")
    assert f"for up to {seconds} s a call" in error
