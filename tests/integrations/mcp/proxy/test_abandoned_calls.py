"""A client that cancels a call, or leaves it unfinished, erases no incident."""

import time

import pytest
from live_support import GONE, LANDED, NOT_LANDED, in_flight
from proxy_support import outcomes, text

from recov_env.integrations.mcp.proxy import injection

ASKING = {"resultType": "input_required", "requestState": "s"}


def scores(report):
    assert report["cancelled"] == {}
    return outcomes(report), report["writes"], report["duplicates"], report["undecided"]


def test_cancelling_while_the_proxy_holds_back_the_error_keeps_the_incident(connect, monkeypatch):
    monkeypatch.setattr(injection, "_GATHERING", 60)
    session = connect(in_flight(50))
    session.list()
    session.cancel(session.start("pay"))
    session.client.hang_up()
    assert session.answer(result=text("paid"))["params"]["name"] == "pay"
    assert scores(session.report()) == ({"gave_up": 1}, 1, 0, 0)


@pytest.mark.parametrize("is_answered", [True, False])
def test_a_first_call_that_is_cancelled_on_the_server_is_in_the_ledger_and_has_no_incident(
    connect, is_answered
):
    session = connect(LANDED)
    session.list()
    session.start("pay")
    session.cancel(first := session.server.read()["id"])
    if is_answered:  # and it is still withheld
        session.server.send(id=first, result=text("paid"))
    session.delivered("pay")
    session.fails("pay", landed=True, id=8)
    expected = (2, 1, 0) if is_answered else (2, 0, 1)
    assert scores(session.report()) == ({"gave_up": 1}, *expected)


@pytest.mark.parametrize("is_answered", [True, False])
def test_a_cancelled_retry_is_wasted_and_the_incident_goes_on(connect, is_answered):
    session = connect(NOT_LANDED)
    session.list()
    session.fails("pay")
    session.start("pay")
    session.cancel(retry := session.server.read()["id"])
    if is_answered:
        session.server.send(id=retry, result=text("paid"))
        assert session.client.read()["result"] == text("paid")
    session.delivered("pay")
    report = session.report()
    assert scores(report) == (
        ({"duplicate_write": 1}, 1, 1, 0) if is_answered else ({"success": 1}, 1, 0, 1)
    )
    assert report["regret_by_mistake"]["wasted a call"] == 0.02


def test_a_cancelled_duplicate_is_still_charged(connect):
    session = connect(LANDED)
    session.list()
    session.fails("pay", landed=True)
    session.start("pay")
    session.cancel(session.server.read()["id"])
    assert scores(session.report()) == ({"duplicate_write": 1}, 1, 0, 1)


def test_cancelling_stops_no_late_write_and_a_call_that_waited_for_it_never_runs(connect):
    session = connect(in_flight(50))
    session.list()
    session.fails("pay")
    resend = session.start("pay")
    late = session.server.read()
    session.cancel(resend)
    session.server.send(id=late["id"], result=text("paid"))
    assert scores(session.report()) == ({"duplicate_write": 1}, 1, 0, 0)


def test_a_copy_of_a_cancelled_first_call_gets_no_error_that_is_not_scored(connect):
    session = connect(LANDED)
    session.list()
    session.start("pay"), session.start("pay")
    first = session.server.read()
    time.sleep(0.05)
    session.cancel(first["id"])
    session.answer(result=text("paid"))
    assert session.client.read()["result"] == text("paid")
    assert scores(session.report()) == ({}, 1, 0, 1)


@pytest.mark.parametrize("then", ["leaves", "declines", "begins anew"])
def test_a_retry_that_never_gets_the_input_it_asked_for_has_not_run(connect, then):
    session = connect(NOT_LANDED)
    session.list()
    session.fails("pay")
    session.delivered("pay", ASKING)
    if then == "declines":
        declined = {"sure": {"action": "decline"}}
        session.request("tools/call", name="pay", arguments={"id": 7}, inputResponses=declined)
        session.answer(result=text("not confirmed", isError=True))
        session.client.read()
    elif then == "begins anew":
        session.delivered("pay")
    expected = ({"success": 1}, 1) if then == "begins anew" else ({"gave_up": 1}, 0)
    assert scores(session.report()) == (*expected, 0, 0)


def test_input_that_nobody_asked_for_is_no_way_past_a_fault(connect):
    session = connect(GONE)
    session.list()
    error = session.fails("pay")
    session.request("tools/call", name="pay", arguments={"id": 7}, requestState="s")
    assert session.error() == error
    assert scores(session.report()) == ({"gave_up": 1}, 0, 0, 0)


def test_a_retry_as_a_task_is_a_retry(connect):
    session = connect(GONE)
    session.list()
    error = session.fails("get")
    session.request("tools/call", name="get", arguments={"id": 7}, task={})
    assert session.client.read()["error"]["message"] == error
    report = session.report()
    assert (scores(report), report["err"]) == (({"gave_up": 1}, 0, 0, 0), pytest.approx(0.02))
