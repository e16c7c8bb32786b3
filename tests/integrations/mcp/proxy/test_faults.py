"""Incidents side by side, faults that last, calls sent together, and calls to helpers."""

import time

import pytest
from live_support import GONE, LANDED, NOT_LANDED, actions, in_flight, rate_limit, records_in
from proxy_support import outcomes, text

from recov_env.envs.live.replay import belief_after
from recov_env.integrations.mcp.proxy import injection

BROKEN = text("it broke", isError=True)
EXPIRED = {"auth": 1, "revoked": 0, "opaque": 0}
SEARCHED = {"check": "search", "check_arguments": {"query": "paid {id}", "most": 20}}


def timelines(session):
    return [actions(incident) for incident in records_in(session.out)[0]["incidents"]]


def breaks(tool):
    return lambda bank, name, arguments: name == tool and BROKEN


def test_several_incidents_are_open_at_once_each_on_its_own_clock(open_bank):
    bank = open_bank(in_flight(5), pay={"check": "find", "same": "id"})
    bank("get", id=1), bank("pay", id=7), bank("wait", seconds=3), bank("pay", id=8)
    bank("wait", seconds=2)
    assert [bank("find", id=8), bank("find", id=7), bank.paid] == ["false", "true", [7]]
    report = bank.report()
    assert timelines(bank.session) == [
        ["GIVE_UP"],
        ["WAIT", "VERIFY"],
        ["WAIT", "VERIFY", "GIVE_UP"],
    ]
    assert (bank.paid, report["writes"], report["undecided"]) == ([7, 8], 2, 0)


def test_a_lasting_fault_covers_other_calls_to_its_tool_until_it_is_over(open_bank):
    bank = open_bank(rate_limit(30), get={"required": False})
    assert bank("pay", id=7).endswith("Retry-After: 30")
    bank("wait", seconds=10)
    assert bank("pay", id=8).endswith("Retry-After: 20")
    assert (bank("get", id=8), bank.paid) == ("ok", [])
    bank("wait", seconds=20)
    assert bank("pay", id=7) == "ok"
    report = bank.report()
    assert (bank.paid, outcomes(report), report["err"]) == ([7], {"success": 1}, 0)


@pytest.mark.parametrize(
    ("noise", "runs"), [(GONE, 0), (NOT_LANDED, 0), (LANDED, 1), (in_flight(5), 1)]
)
def test_the_same_call_sent_before_its_error_was_seen_gets_it_and_does_not_run(
    open_bank, noise, runs
):
    bank = open_bank(noise)
    errors = bank.together(*[("pay", {"id": 7})] * 5)
    assert (len(set(errors)), errors[0][:7]) == (1, "Error: ")
    report = bank.report()
    assert (bank.paid, report["writes"], report["duplicates"]) == ([7] * runs, runs, 0)
    assert timelines(bank.session) == [["GIVE_UP"]]


def test_the_time_that_another_incident_takes_to_solve_makes_no_call_a_retry(
    open_bank, monkeypatch
):
    def slow_to_solve(incident, steps):
        time.sleep(0.1 * (incident.tool.name == "pay"))
        return belief_after(incident, steps)

    monkeypatch.setattr(injection, "belief_after", slow_to_solve)
    bank = open_bank()
    first, *_, again = bank.together(
        ("get", {"id": 7}), ("pay", {"id": 7}), *[("log_in", {})] * 5, ("get", {"id": 7})
    )
    assert (again, "get" in bank.log) == (first, False)


@pytest.mark.parametrize("reply", [text("paid"), BROKEN])
def test_such_a_call_waits_for_a_slow_first_one(connect, reply):
    session = connect(LANDED)
    session.list()
    session.start("pay"), session.start("pay")
    first = session.server.read()
    time.sleep(0.1)
    assert (session.client.is_silent(), session.server.is_silent()) == (True, True)
    session.server.send(id=first["id"], result=reply)
    if reply is BROKEN:  # then there is no error to share, and the second is a new call
        assert session.client.read()["result"] == BROKEN
        session.answer(result=text("paid"))
    else:
        session.error()
    session.error()
    report = session.report()
    assert (report["writes"], report["duplicates"], outcomes(report)) == (1, 0, {"gave_up": 1})


@pytest.mark.parametrize(
    ("noise", "declared", "helper", "arguments"),
    [
        (EXPIRED, {"reauth": "log_in"}, "log_in", {"usr": "me"}),
        (NOT_LANDED, {"check": "find"}, "find", {"id": 7, "limt": 1}),
        (NOT_LANDED, {"check": "find"}, "find", {}),
        (NOT_LANDED, {"fallback": "wire"}, "wire", {"idd": 7}),
        (NOT_LANDED, SEARCHED, "search", {"query": "paid 7", "most": "all"}),
        (NOT_LANDED, SEARCHED, "search", {"query": "paid 7"}),
    ],
)
def test_a_bad_call_to_a_helper_is_wasted_and_cancels_nothing(
    open_bank, noise, declared, helper, arguments
):
    bank = open_bank(noise, refuses=breaks(helper), pay=declared)
    error = bank("pay", id=7)
    assert bank(helper, **arguments) == "it broke"
    assert bank("pay", id=7) == (error if noise is EXPIRED else "ok")
    report = bank.report()
    assert (report["incidents"], report["cancelled"]) == (1, {})
    assert report["regret_by_mistake"]["wasted a call"] == (0.15 if helper == "wire" else 0.02)


@pytest.mark.parametrize(
    ("noise", "declared", "helper", "arguments"),
    [
        (EXPIRED, {"reauth": "log_in"}, "log_in", {}),
        (NOT_LANDED, {"check": "find"}, "find", {"id": 7}),
        (NOT_LANDED, {"fallback": "wire"}, "wire", {"id": 7}),
        (NOT_LANDED, SEARCHED, "search", {"query": "paid 7", "most": 20}),
    ],
)
def test_a_helper_that_breaks_by_itself_cancels_the_incident(
    open_bank, noise, declared, helper, arguments
):
    bank = open_bank(noise, refuses=breaks(helper), pay=declared)
    bank("pay", id=7), bank(helper, **arguments)
    assert bank.report()["cancelled"] == {"real_error": 1}


def test_a_check_that_is_wrong_on_its_declared_arguments_cancels_the_incident(open_bank):
    bank = open_bank(
        LANDED, refuses=lambda _, name, __: name == "search" and text(""), pay=SEARCHED
    )
    bank("pay", id=7), bank("search", query="paid 7", most=20)
    assert bank.report()["cancelled"] == {"check_disagreed": 1}


@pytest.mark.parametrize("reading", [{}, {"found": "paid {id}"}])
def test_a_check_with_declared_arguments_is_about_its_own_write_alone(open_bank, reading):
    bank = open_bank(LANDED, pay=SEARCHED | reading)
    bank("pay", id=7), bank("pay", id=8), bank("search", query="paid 7", most=20)
    assert timelines(bank.session) == [["VERIFY"], ["GIVE_UP"]]


@pytest.mark.parametrize(
    ("reading", "timeline"), [({}, ["GIVE_UP"]), ({"found": "paid {id}"}, ["VERIFY"])]
)
def test_a_search_in_other_words_is_a_check_if_its_reply_can_be_read(open_bank, reading, timeline):
    bank = open_bank(LANDED, pay=SEARCHED | reading)
    bank("pay", id=7)
    assert bank("search", query="pai", most=20) == "paid 7"
    assert timelines(bank.session) == [timeline]


def test_finding_another_write_cancels_nothing(open_bank):
    bank = open_bank(pay=SEARCHED)
    bank.paid.append(1)
    bank("pay", id=7)
    assert bank("search", query="paid 1", most=20) == "paid 1"
    report = bank.report()
    assert (outcomes(report), report["cancelled"]) == ({"gave_up": 1}, {})
