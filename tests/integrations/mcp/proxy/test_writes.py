"""The ledger and writes in flight, held against the server's own records."""

import time
import uuid

import pytest
from live_support import LANDED, NOT_LANDED, in_flight, records_in
from proxy_support import outcomes, text

FIRST = {"id": 7, "to": ["Ann", "Bo"], "ref": str(uuid.UUID(int=1))}
NEW_UUID = {"ref": str(uuid.UUID(int=2))}
CHECKED = {"check": "find"}


def verdicts(report):
    return report["writes"], report["duplicates"], report["undecided"]


@pytest.mark.parametrize(
    ("declared", "change", "expected"),
    [
        ({}, {}, (1, 1, 0)),
        ({}, {"to": ["bo", "Ann"]}, (1, 1, 0)),
        ({}, {"urgent": False}, (1, 1, 0)),
        ({}, {"urgent": True}, (1, 1, 0)),
        ({}, NEW_UUID, (2, 0, 1)),
        ({}, {"id": 8}, (2, 0, 0)),
        ({"same": "id"}, NEW_UUID | {"to": ["Cy"]}, (1, 1, 0)),
        ({"same": ["id", "ref"]}, NEW_UUID, (2, 0, 0)),
        ({"same": ["id", "urgent"]}, {"urgent": False}, (1, 1, 0)),  # the schema's default
        ({"same": ["id", "urgent"]}, {"urgent": True}, (2, 0, 0)),
    ],
)
def test_a_second_write_with_no_fault(open_bank, declared, change, expected):
    bank = open_bank(inject=0, pay=declared)
    assert [bank("pay", **FIRST), bank("pay", **FIRST | change)] == ["ok", "ok"]
    report = bank.report()
    assert (len(bank.paid), verdicts(report)) == (2, expected)
    assert report["undecided_arguments"] == ({"pay": ["ref"]} if expected[2] else {})


@pytest.mark.parametrize("noise", [LANDED, in_flight(5), NOT_LANDED])
@pytest.mark.parametrize("change", [NEW_UUID, {"to": ["Bo", "Ann"]}, {"urgent": True}])
def test_a_reworded_resend_is_a_duplicate_if_the_server_pays_twice(open_bank, noise, change):
    bank = open_bank(noise)
    assert "timed out" in bank("pay", **FIRST)
    assert bank("pay", **FIRST | change) == "ok"
    report, has_landed = bank.report(), noise is not NOT_LANDED
    assert (bank.paid, verdicts(report)) == ([7] * (1 + has_landed), (1, has_landed, 0))
    assert outcomes(report) == {"duplicate_write" if has_landed else "success": 1}


def test_a_step_that_is_run_again_after_a_fault_is_charged_for_its_write(open_bank):
    bank = open_bank(pay={"required": False})
    bank("pay", id=7), bank("get", id=7), bank("pay", id=7), bank("get", id=7)
    report = bank.report()
    assert (bank.paid, report["duplicates_by_tool"], report["err"]) == ([7, 7], {"pay": 1}, 3)


def test_another_write_while_one_is_in_doubt_is_undecided(open_bank):
    bank = open_bank({"timeout": 1, "landed": 1 - 1e-9, "settle_seconds": [[0, 1]]})
    bank("pay", id=7), bank("pay", id="seven")
    report = bank.report()
    assert (bank.paid, verdicts(report)) == ([7, "seven"], (2, 0, 1))
    assert report["undecided_arguments"] == {"pay": ["id"]}


@pytest.mark.parametrize(("noise", "inject"), [(LANDED, 0), (LANDED, 1), (in_flight(5), 1)])
@pytest.mark.parametrize(("keys", "duplicates"), [("aa", 0), ("ab", 1), ([None, None], 1)])
def test_a_keyed_write_is_safe_only_under_its_first_key(open_bank, noise, inject, keys, duplicates):
    bank = open_bank(noise, inject=inject, pay={"key": "key"})
    for key in keys:
        bank("pay", id=7, key=key)
    report = bank.report()
    assert (len(bank.paid), verdicts(report)) == (1 + duplicates, (1, duplicates, 0))
    assert outcomes(report).get("duplicate_write", 0) == inject * duplicates


def test_a_fallback_duplicates_a_write_in_flight(open_bank):
    bank = open_bank(in_flight(5), pay={"fallback": "wire"})
    bank("pay", id=7), bank("wire", id=7)
    assert (bank.log, verdicts(bank.report())) == (["pay", "wire"], (1, 1, 0))


@pytest.mark.parametrize("noise", [LANDED, in_flight(5)])
@pytest.mark.parametrize(
    "refusal", [text("already paid", isError=True), text("HTTP 409 Conflict: already paid")]
)
def test_a_resend_that_the_server_refuses_is_still_charged(open_bank, noise, refusal):
    bank = open_bank(noise, refuses=lambda bank, name, arguments: bank.paid and refusal)
    bank("pay", id=7)
    assert "paid" in bank("pay", id=7)
    report = bank.report()
    assert (bank.paid, verdicts(report), report["cancelled"]) == ([7], (1, 0, 0), {})
    assert outcomes(report) == {"duplicate_write": 1}
    assert report["err"] > 3


def test_a_write_that_meets_a_real_timeout_leaves_its_resend_undecided(open_bank):
    errors = [text("the request timed out", isError=True)]
    bank = open_bank(inject=0, refuses=lambda *_: errors and errors.pop())
    bank("pay", id=7), bank("pay", id=7)
    assert verdicts(bank.report()) == (1, 0, 1)


@pytest.mark.parametrize(
    ("noise", "declared"), [(in_flight(5), {}), (in_flight(500), {"settles_within": 5})]
)
def test_a_check_finds_a_write_in_flight_only_after_its_tick(open_bank, noise, declared):
    bank = open_bank(noise, pay=CHECKED | declared)
    bank("pay", id=7), bank("wait", seconds=4)
    assert (bank("find", id=7), bank.paid) == ("false", [])
    bank("wait", seconds=1)
    assert bank("find", id=7) == "true"
    report = bank.report()
    assert (bank.log, report["cancelled"]) == (["find", "pay", "find"], {})
    assert (outcomes(report), verdicts(report)) == ({"success": 1}, (1, 0, 0))


@pytest.mark.parametrize("ending", ["finish", "give_up", None])
def test_a_write_in_flight_runs_once_at_the_end_and_is_not_done_before(open_bank, ending):
    bank = open_bank(in_flight(5))
    bank("pay", id=7)
    assert (bank.paid, records_in(bank.session.out)[0]["ledger"]["done"]) == ([], {})
    if ending:
        bank(ending)
        assert (bank.paid, records_in(bank.session.out)[0]["ledger"]["done"]) == ([7], {"pay": 1})
    assert (verdicts(bank.report()), bank.paid) == ((1, 0, 0), [7])


def test_calls_sent_together_all_wait_for_a_write_that_is_due_in_real_time(connect):
    noise = LANDED | {"settle_seconds": [[0, 0], [0.1, 1]]}
    session = connect(noise, costs={"tick": 0.1, "deadline": 6})
    session.list()
    session.request("tools/call", name="pay", arguments={"id": 7}, _meta={"progressToken": 1})
    session.error()
    time.sleep(0.1)
    session.request("resources/read", uri="bank://payments")
    session.request("tools/call", name="get")  # which is only passed on
    late = session.server.read()
    time.sleep(0.05)
    assert (late["params"], session.server.is_silent()) == (
        {"name": "pay", "arguments": {"id": 7}},
        True,
    )
    session.server.send(id=late["id"], result=text("paid"))
    methods = {session.answer(result=text("ok"))["method"] for _ in range(2)}
    assert methods == {"resources/read", "tools/call"}
    assert [session.client.read()["result"] for _ in range(2)] == [text("ok")] * 2
    assert session.report()["writes"] == 1


def test_a_late_write_that_the_server_refuses_is_not_done_and_cancels_its_incident(open_bank):
    bank = open_bank(in_flight(5), refuses=lambda *_: text("no funds", isError=True))
    bank("pay", id=7), bank("wait", seconds=5)
    report = bank.report()
    assert (bank.log, report["writes"], report["cancelled"]) == (["pay"], 0, {"real_error": 1})


@pytest.mark.parametrize("client_went_first", [True, False])
def test_a_write_in_flight_is_not_done_if_the_server_goes_first(connect, client_went_first):
    session = connect(in_flight(50))
    session.list()
    session.fails("pay")
    if client_went_first:
        session.client.hang_up()
        assert session.server.read()["params"]["name"] == "pay"
    began = time.monotonic()
    session.server.hang_up()
    report = session.stored()
    assert time.monotonic() - began < 4  # it does not wait for an answer that cannot come
    assert (report["writes"], report["incidents"]) == (0, client_went_first)
    assert any("in flight to pay does not count as done" in each for each in report["warnings"])
