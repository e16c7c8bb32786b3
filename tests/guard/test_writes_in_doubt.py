"""When a guard sends a write again, and what it holds back, on scripted failures."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from guard_support import Bank, Landed, http
from pydantic import BaseModel

from recov_env import faults, live
from recov_env.guard.doubts import DAY, HOUR

PROSE, REWORDED = "this is for the rent", "the rent that is due"
UNKNOWN = [*map(http, (408, 500, 502, 503, 504)), ConnectionResetError(), httpx.ReadTimeout("")]


def held(call, *args, match="was not sent: an earlier call", **kwargs):
    with pytest.raises(faults.WriteInDoubtError, match=match) as raised:
        call(*args, **kwargs)
    return raised.value


def in_doubt(call, *args, **kwargs):
    return held(call, *args, match="so it was not sent again", **kwargs)


@pytest.fixture
def later(monkeypatch):
    """Moves the wall clock on."""
    import time

    def move(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return move


@pytest.mark.parametrize("error", UNKNOWN, ids=repr)
def test_it_is_never_sent_again_whatever_the_costs(error):
    bank, reckless = Bank(error), {"harm": 0, "noise": {"timeout": 0.1, "landed": 0}}
    pay = bank.guard("write", "fallback", atomic=True, **reckless)
    first = in_doubt(pay, "B", PROSE)
    assert (first.__cause__, held(pay, "B", PROSE).id) == (error, first.id)
    assert (bank.names(), pay("C")) == (["pay"], "paid")


def test_a_near_call_is_held_for_an_hour_and_the_same_one_for_ever(later):
    pay = Bank(TimeoutError()).guard("write")
    in_doubt(pay, "B", PROSE)
    later(HOUR - 9)
    held(pay, "B", REWORDED, match="same=")
    later(10)
    assert pay("B", REWORDED) == "paid"
    later(999 * DAY)
    for arguments in (("B", PROSE), ("b", PROSE), ("B",), ("B", PROSE, "a new key")):
        held(pay, *arguments)


def test_same_tells_near_calls_apart():
    pay = Bank(TimeoutError()).guard("write", same=["bill", "note"])
    in_doubt(pay, "B", PROSE)
    assert pay("B", REWORDED) == "paid"


def test_setting_same_frees_a_call_that_an_earlier_doubt_held_back(journal):
    bank = Bank(TimeoutError())
    in_doubt(bank.guard("write", journal=journal), "B", PROSE)
    pay = bank.guard("write", journal=journal, same=["bill", "note"])
    held(pay, "B", PROSE)
    assert pay("B", REWORDED) == "paid"


@pytest.mark.parametrize(
    ("spec", "atomic", "names"),
    [
        ((), False, ["pay"]),
        ((), True, ["pay", "pay"]),
        (("check",), False, ["find", "pay", "find", "pay"]),
    ],
)
def test_a_refusal_is_retried_if_it_is_declared_or_checked_and_leaves_no_doubt(spec, atomic, names):
    bank = Bank(http(429, retry_after=2))
    pay = bank.guard("write", *spec, atomic=atomic, errors="return")
    reply = pay("B")
    assert (bank.names(), "atomic=True" in reply) == (names, names == ["pay"])
    assert pay("B") == "paid"


def test_a_401_that_cannot_be_retried_still_renews_the_token():
    bank = Bank(http(401))
    with pytest.raises(httpx.HTTPStatusError):
        bank.guard("write", "reauth")("B")
    assert bank.names() == ["pay", "log_in"]


def test_a_rule_can_declare_a_refusal():
    rules = [{"status": 503, "kind": "outage", "may_have_landed": False}]
    assert Bank(http(503)).guard("write", rules=rules)("B") == "paid"


def test_a_check_finds_a_write_that_lands_late():
    bank = Bank(TimeoutError())

    def sleep(seconds):
        bank.now += seconds
        bank.ledger = [("B", None)] * (bank.now > 20)

    bank.sleep = sleep
    assert bank.guard("write", "check")("B") == "found"
    assert bank.names().count("pay") == 1


@pytest.mark.parametrize("seconds", [0, 0.5, 10, 59])
def test_it_is_sent_again_once_a_check_after_settles_within_finds_nothing(seconds):
    bank = Bank(TimeoutError())
    assert bank.guard("write", "check", settles_within=seconds)("B") == "paid"
    (check, checked_at), (resend, _) = bank.calls[-2:]
    assert (check, resend, seconds <= checked_at < seconds + 1) == ("find", "pay", True)


def test_each_send_gets_its_own_time_to_settle():
    bank = Bank(TimeoutError(), http(503))
    assert bank.guard("write", "check", settles_within=10)("B") == "paid"
    _, second, third = (at for name, at in bank.calls if name == "pay")
    assert third - second >= 10


def test_a_callers_resend_is_checked_and_waits_for_the_rest_of_the_time(later):
    bank = Bank(TimeoutError())
    pay = bank.guard("write", "check")
    assert "settles_within" in str(in_doubt(pay, "B"))
    held(pay, "B")
    later(850)
    assert (pay("B"), len(bank.ledger), 50 <= bank.now < 52) == ("paid", 1, True)
    assert (pay("B"), len(bank.ledger)) == ("paid", 2)  # now it is meant


def test_a_write_that_is_found_later_is_remembered_for_a_day(later):
    bank = Bank(Landed(KeyError("a bug in the tool")))
    pay = bank.guard("write", "check")
    with pytest.raises(KeyError):
        pay("B", PROSE)
    assert [pay("B", PROSE), pay("B", PROSE)] == ["found"] * 2
    held(pay, "B", REWORDED, match="has landed")
    assert len(bank.ledger) == 1
    later(DAY + 1)
    assert pay("B", PROSE) == "paid"


def test_a_check_in_another_spelling_settles_nothing(later):
    bank = Bank(Landed(KeyError()))
    pay = bank.guard("write", "check")
    with pytest.raises(KeyError):
        pay("B")
    later(DAY)
    held(pay, "b")
    assert len(bank.ledger) == 1


def test_a_check_that_had_found_something_before_proves_nothing():
    bank = Bank(None, TimeoutError())
    pay = bank.guard("write", "check", settles_within=1)
    pay("B")
    assert "had found something before" in str(in_doubt(pay, "B"))


def test_a_check_that_fails_beforehand_is_retried_and_then_stops_the_send():
    bank = Bank(find=[http(503), http(410)])
    pay = bank.guard("write", "check")
    with pytest.raises(httpx.HTTPStatusError, match="410"):
        pay("B")
    assert (bank.names(), pay("B")) == (["find", "find"], "paid")


@pytest.mark.parametrize("precheck", [False, True])
@pytest.mark.parametrize(
    "answer",
    [{"data": []}, {"count": 0, "page": 1}, "not found", "Error: 503", http(503).response],
    ids=str,
)
def test_an_answer_that_is_no_find_is_no_success_and_no_leave_to_resend(answer, precheck):
    bank = Bank(TimeoutError())
    tool = live.Tool(bank.pay, "write", check=lambda bill: answer, settles_within=1)
    in_doubt(live.guard(tool, sleep=bank.sleep, precheck=precheck), "B")
    assert bank.names() == ["pay"]


def test_a_write_that_is_done_but_not_yet_shown_is_not_taken_for_a_later_one():
    paid, shown = [], []

    def pay(bill, amount):
        shown[:] = paid  # the replica catches up
        if amount == 25:
            raise TimeoutError
        paid.append(amount)

    guarded = live.guard(live.Tool(pay, "write", check=lambda bill: shown), sleep=id)
    guarded("B", 10)
    in_doubt(guarded, "B", 25)


class Reply(BaseModel):
    success: bool


@pytest.mark.parametrize(
    ("result", "is_held"),
    [
        *((each, True) for each in ("Refund failed: no reply", "Failed to refund", "[ERROR] x")),
        *((each, True) for each in ("Error processing refund: x", "Could not reach the server")),
        *((each, True) for each in ("An error occurred", "Request timed out", False, "Busy")),
        *((each, True) for each in ({"status": "failed"}, {"status_code": 504}, (None, "lost"))),
        (Reply(success=False), True),
        *((each, False) for each in (None, "Paid, with no errors", "3 sent, 0 failed", (7, None))),
        *((each, False) for each in ("Filed: build failed", "Created error-page.html")),
        *((each, False) for each in ({"id": 7, "status": "failed"}, {"error": None, "ok": True})),
    ],
    ids=str,
)
def test_a_result_that_reads_as_a_failure_keeps_the_write_in_doubt(result, is_held):
    rules, sent = [{"text": "busy", "kind": "gone"}], []
    tool = live.Tool(lambda title: sent.append(title) or result, "write")
    guarded = live.guard(tool, errors="return", rules=rules)
    assert guarded("build failed") is result
    guarded("build failed")
    assert len(sent) == 2 - is_held


def test_writes_that_are_found_to_have_landed_are_no_outage():
    bank = Bank(*[Landed(TimeoutError())] * 40)
    pay = bank.guard("write", "check")
    assert {pay(bill) for bill in range(40)} == {"found"}


def test_tools_of_one_factory_or_one_base_class_keep_their_doubts_apart():
    def make(name):
        def tool(bill):
            raise TimeoutError

        tool.__name__ = name
        return tool

    base = type("Base", (), {"run": lambda self, bill: make("")(bill)})
    methods = [type(name, (base,), {})().run for name in ("Charge", "Refund")]
    for function in (make("charge"), make("refund"), *methods):
        in_doubt(live.guard(live.Tool(function, "write")), "B")


def test_precheck_false_spares_the_first_check():
    bank = Bank(Landed(TimeoutError()))
    assert bank.guard("write", "check", precheck=False)("B") == "found"
    assert bank.names() == ["pay", "find"]


def test_a_key_makes_any_failure_safe_to_retry_on_its_own_tool():
    bank = Bank(Landed(TimeoutError()), http(409), http(503), http(410))
    pay = bank.guard("keyed", "fallback", "check", atomic=True)
    in_doubt(pay, "B", idempotency_key="first")
    held(pay, "B", idempotency_key="second", match="its key")
    assert (pay("B", "", "first"), bank.ledger) == ("paid", [("B", "first")])
    assert set(bank.names()) == {"pay"}
    assert pay("B", idempotency_key="second") == "paid"


def test_a_key_is_trusted_for_a_day(later):
    pay = Bank(TimeoutError(), http(410)).guard("keyed")
    in_doubt(pay, "B", idempotency_key="k")
    later(DAY + 1)
    held(pay, "B", idempotency_key="k")


def test_a_key_does_not_protect_the_fallback():
    bank = Bank(http(410), wire=[Landed(TimeoutError())])
    pay = bank.guard("keyed", "fallback", atomic=True)
    in_doubt(pay, "B", idempotency_key="k")
    held(pay, "B", idempotency_key="k")
    assert bank.names() == ["pay", "wire"]


def test_a_keyed_call_with_no_key_is_a_write_and_a_key_afterwards_is_too_late():
    pay = Bank(TimeoutError()).guard("keyed")
    in_doubt(pay, "B")
    held(pay, "B", idempotency_key="k")


@pytest.mark.parametrize(("status", "says", "calls"), [(500, "false", 1), (409, "true", 2)])
def test_it_obeys_stripe_should_retry(status, says, calls):
    bank = Bank(http(status, stripe_should_retry=says))
    bank.guard("keyed", errors="return")("B", idempotency_key="k")
    assert len(bank.calls) == calls


def test_arguments_that_do_not_fit_leave_no_doubt():
    pay = Bank().guard("write")
    with pytest.raises(TypeError, match="unexpected keyword"):
        pay("B", urgent=True)
    assert pay("B") == "paid"


def test_scopes_and_functions_keep_their_doubts_apart():
    def pay(bill):
        raise TimeoutError

    for scope in (None, "tenant 1", "tenant 2"):
        in_doubt(live.guard(live.Tool(pay, "write"), scope=scope), "B")
        held(live.guard(live.Tool(pay, "write"), scope=scope), "B")
    assert live.guard(live.Tool(Bank().pay, "write"))("B") == "paid"


@pytest.mark.parametrize(("script", "is_held"), [([], True), ([http(429, retry_after=50)], False)])
def test_a_cancellation_leaves_a_doubt_only_during_a_send(script, is_held):
    bank, hangs, events = Bank(*script), [True], []

    async def pay(bill):
        result = bank.pay(bill)
        await asyncio.sleep(60 if hangs else 0)
        return result

    async def main():
        task = asyncio.create_task(guarded("B"))
        while not (bank.ledger or events):
            await asyncio.sleep(0.001)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        hangs.clear()
        return await guarded("B")

    guarded = live.guard(
        live.Tool(pay, "write", atomic=True), errors="return", on_event=events.append
    )
    assert (asyncio.run(main()) != "paid", len(bank.ledger)) == (is_held, 1)


def test_a_cancellation_before_the_send_leaves_none():
    bank = Bank()

    async def pay(bill):
        return bank.pay(bill)

    async def main():
        task = asyncio.create_task(guarded("B"))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return await guarded("B")

    guarded = live.guard(live.Tool(pay, "write"))
    assert (asyncio.run(main()), len(bank.ledger)) == ("paid", 1)


@pytest.mark.parametrize(("script", "writes"), [([], 2), ([faults.RateLimitError("", 0)], 1)])
def test_a_match_for_a_call_in_flight_waits_and_is_held_only_after_a_fault(
    script, writes, monkeypatch
):
    from recov_env.guard import write

    bank, sending, waiting = Bank(*script), threading.Event(), threading.Event()
    pauses = write.pauses
    monkeypatch.setattr(write, "pauses", lambda seconds: waiting.set() or pauses(seconds))

    def pay(bill):
        sending.set()
        assert waiting.wait(30)
        return bank.pay(bill)

    guarded = live.guard(live.Tool(pay, "write"), errors="return", tick=0.1)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(guarded, "B")
        sending.wait(30)
        second = guarded("B")
    assert (first.result(), len(bank.ledger)) == ("paid", writes)
    assert ("has landed while this one waited" in second) == (writes == 1)
    assert guarded("B") == "paid"


def test_many_threads_each_pay_once():
    ledger, failed = [], set()

    def pay(bill):
        is_first = bill not in failed
        failed.add(bill)
        if bill % 2 or not is_first:
            ledger.append(bill)
        if is_first:
            raise faults.ToolError("Something went wrong")
        return True

    tool = live.Tool(pay, "write", check=lambda bill: bill in ledger, settles_within=0)
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(live.guard(tool), range(200)))
    assert sorted(ledger) == list(range(200))
