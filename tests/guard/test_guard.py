"""The guard on scripted failures."""

import asyncio
import functools
import inspect
import io
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from guard_support import Bank, Landed, http
from hypothesis import given, settings
from hypothesis import strategies as st

from recov_env import faults, live


def test_it_looks_like_its_tool_and_loads_no_compiler():
    bank = Bank()
    guarded = bank.guard("write")
    assert (guarded.__name__, guarded.__doc__) == ("pay", "Pay a bill.")
    assert inspect.signature(guarded) == inspect.signature(bank.pay)
    code = (
        "import sys; from recov_env import live; errors = [TimeoutError()]\n"
        "def f():\n    if errors: raise errors.pop()\n"
        "live.guard(live.Tool(f, 'read'))(); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_it_waits_out_an_outage_as_the_oracle_does_and_raises_the_last_error():
    errors = [http(503) for _ in range(9)]
    bank = Bank(*errors)
    with pytest.raises(httpx.HTTPStatusError) as raised:
        bank.guard("write")("B")
    assert (bank.ticks(), bank.now, raised.value) == ([0, 5, 15, 40, 60], 60, errors[4])


def test_it_follows_the_profile():
    bank = Bank(http(503))
    noise = {"timeout": 0.1, "outage_seconds": [[99, 0], [100, 1]]}
    assert bank.guard("read", noise=noise, deadline=200, tick=10)("B") == "paid"
    assert 100 <= bank.now < 110


def test_it_adds_jitter():
    banks = [Bank(http(503)) for _ in range(20)]
    assert [bank.guard("read")("B") for bank in banks] == ["paid"] * 20
    assert len({bank.now for bank in banks}) > 10


@pytest.mark.parametrize("status", [429, 503])
def test_it_obeys_each_retry_after(status):
    bank = Bank(http(status, retry_after=7), http(status, retry_after=3), http(429, retry_after=0))
    assert bank.guard("write")("B") == "paid"
    assert bank.ticks() == [0, 7, 10, 11]


@pytest.mark.parametrize(("hints", "sleeps"), [([61], 0), ([86_400], 0), ([40, 21], 40)])
def test_it_does_not_wait_for_what_comes_after_the_deadline(hints, sleeps):
    bank = Bank(*(faults.RateLimitError("slow down", hint) for hint in hints))
    with pytest.raises(faults.RateLimitError):
        bank.guard("read")("B")
    assert (int(bank.now), len(bank.calls)) == (sleeps, len(hints))


def test_it_copes_when_the_error_changes():
    bank = Bank(http(401), http(429, retry_after=2), httpx.ReadTimeout(""), http(503))
    assert bank.guard("read", "reauth", noise={"glitch": 0.1})("B") == "paid"
    assert bank.names() == ["pay", "log_in", "pay", "pay", "pay", "pay"]
    assert bank.ticks() == [0, 0, 0, 2, 2, 7]


def test_a_refresh_that_meets_a_fault_is_tried_again():
    bank, refusals = Bank(http(401)), [http(429, retry_after=3)]

    def log_in():
        bank.log_in()
        if refusals:
            raise refusals.pop()

    assert live.guard(live.Tool(bank.pay, "write", reauth=log_in), sleep=bank.sleep)("B") == "paid"
    assert bank.names() == ["pay", "log_in", "log_in", "pay"]
    assert bank.ticks() == [0, 0, 3, 3]


def test_it_tries_once_more_where_the_profile_goes_flat():
    bank, noise = Bank(http(503), http(503)), {"outage": 0.1, "outage_seconds": [[1, 0.5]]}
    assert bank.guard("read", noise=noise)("B") == "paid"
    assert bank.ticks() == [0, 1, 15]


def test_resets_that_go_on_are_an_outage():
    bank = Bank(*[ConnectionResetError()] * 5)
    assert bank.guard("read")("B") == "paid"
    assert bank.ticks() == [0, 0, 0, 0, 5, 15]


def test_a_fallback_with_passing_trouble_is_tried_again():
    bank = Bank(http(410), wire=[http(429, retry_after=3)])
    assert bank.guard("write", "fallback")("B") == "paid"
    assert (bank.names(), bank.ticks()) == (["pay", "wire", "wire"], [0, 0, 3])


UNKNOWN = [http(500), http(502), http(504), ConnectionResetError(), httpx.ReadTimeout("")]


@pytest.mark.parametrize("error", UNKNOWN, ids=repr)
def test_a_write_in_doubt_is_never_sent_again_whatever_the_costs(error):
    bank = Bank(error)
    pay = bank.guard("write", "fallback", harm=0, noise={"timeout": 0.1, "landed": 0})
    with pytest.raises(faults.WriteInDoubtError, match="may or may not have landed") as raised:
        pay("B", "for the rent")
    assert raised.value.__cause__ is error
    with pytest.raises(faults.WriteInDoubtError):
        pay(bill="B", note="in other words")
    assert (bank.names(), pay("C")) == (["pay"], "paid")


def test_each_doubt_is_checked():
    bank = Bank(TimeoutError(), Landed(TimeoutError()))
    assert bank.guard("write", "check")("B") == "found"
    assert (bank.names(), len(bank.ledger)) == (["pay", "find", "pay", "find"], 1)


def test_a_write_that_lands_during_a_wait_is_found():
    bank = Bank(http(502))
    bank.sleep = lambda seconds: bank.ledger.append(("B", None))
    assert (bank.guard("write", "check")("B"), len(bank.ledger)) == ("found", 1)


def test_a_check_that_fails_is_recovered_too():
    bank = Bank(Landed(http(504)), find=[http(503)])
    assert (bank.guard("write", "check")("B"), bank.ticks()) == ("found", [0, 0, 5])


@pytest.mark.parametrize(("first", "result"), [(Landed(http(500)), "found"), (http(500), "paid")])
def test_the_agents_own_resend_is_checked_first(first, result):
    bank = Bank(first, find=[http(410)])
    pay = bank.guard("write", "check")
    with pytest.raises(faults.WriteInDoubtError):
        pay("B")
    assert (pay("B"), len(bank.ledger)) == (result, 1)
    assert (pay("B"), len(bank.ledger)) == ("paid", 2)  # now it is meant


def test_a_call_in_other_words_is_not_dropped_in_silence():
    bank = Bank(Landed(TimeoutError()), find=[http(410)])
    pay = bank.guard("write", "check")
    with pytest.raises(faults.WriteInDoubtError):
        pay("B", "for May")
    with pytest.raises(faults.WriteInDoubtError, match="differs only in its wording has landed"):
        pay("B", "for June")
    assert len(bank.ledger) == 1


def test_a_keyed_tool_keeps_its_key_and_its_tool():
    bank = Bank(Landed(TimeoutError()), http(410))
    pay = bank.guard("keyed", "fallback")
    with pytest.raises(faults.WriteInDoubtError):
        pay("B", idempotency_key="first")
    assert (pay("B", "", "second"), bank.ledger) == ("paid", [("B", "first")])


def test_a_key_does_not_protect_the_fallback():
    bank = Bank(http(410), wire=[Landed(TimeoutError())])
    with pytest.raises(faults.WriteInDoubtError):
        bank.guard("keyed", "fallback")("B", idempotency_key="k")
    assert bank.names() == ["pay", "wire"]


def test_a_keyed_tool_with_no_key_is_a_write():
    with pytest.raises(faults.WriteInDoubtError):
        Bank(TimeoutError()).guard("keyed")("B")


def test_doubts_are_forgotten_by_count_and_by_age(monkeypatch):
    monkeypatch.setattr(doubts, "MOST_REMEMBERED", 2)
    pay = Bank(*[TimeoutError()] * 3).guard("write")
    for bill in "ABCBC":
        with pytest.raises(faults.WriteInDoubtError):
            pay(bill)
    assert pay("A") == "paid"
    monkeypatch.setattr(doubts, "REMEMBERED_SECONDS", -1)
    assert pay("B") == "paid"


@pytest.mark.parametrize("before", [[], [http(503)]])
@pytest.mark.parametrize("bug", [KeyError("timeout"), ValueError("bad rate limit"), http(409)])
def test_an_exception_that_is_no_fault_passes_through(before, bug):
    bank = Bank(*before, bug)
    pay = bank.guard("write", "check")
    with pytest.raises(type(bug)) as raised:
        pay("B")
    assert (raised.value, pay("B"), bank.names().count("find")) == (bug, "paid", 0)


def test_a_stream_is_not_sent_again_empty():
    def upload(file):
        file.read()
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        live.guard(live.Tool(upload, "idempotent"), sleep=pytest.fail)(io.BytesIO(b"data"))


@pytest.mark.parametrize("is_hidden", [False, True])
def test_an_async_tool_sleeps_without_blocking(is_hidden):
    bank, order = Bank(http(429, retry_after=0.01), Landed(TimeoutError())), []

    async def pay(bill):
        return bank.pay(bill)

    async def find(bill):
        return bank.find(bill)

    async def main():
        asyncio.get_running_loop().call_soon(lambda: order.append(len(bank.calls)))
        return await guarded("B")

    function = functools.wraps(pay)(lambda bill: pay(bill)) if is_hidden else pay
    guarded = live.guard(live.Tool(function, "write", check=find), tick=0.05, deadline=3)
    assert (asyncio.run(main()), order, len(bank.ledger)) == ("found", [1], 1)


@pytest.mark.parametrize(("script", "is_in_doubt"), [([], True), ([http(503)], False)])
def test_a_cancellation_passes_through_and_leaves_a_write_in_flight_in_doubt(script, is_in_doubt):
    bank, hangs = Bank(*script), [True]

    async def pay(bill):
        result = bank.pay(bill)
        await asyncio.sleep(60 if hangs else 0)
        return result

    async def main():
        task = asyncio.create_task(guarded("B"))
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        hangs.clear()
        return (await asyncio.gather(guarded("B"), return_exceptions=True))[0]

    guarded = live.guard(live.Tool(pay, "write"))
    assert isinstance(asyncio.run(main()), faults.WriteInDoubtError) == is_in_doubt
    assert len(bank.ledger) == 1


def test_a_thread_cannot_resend_what_another_is_recovering():
    bank, checking, refused = Bank(TimeoutError()), threading.Event(), threading.Event()

    def find(bill):
        checking.set()
        refused.wait(10)

    pay = live.guard(live.Tool(bank.pay, "write", check=find))
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(pay, "B")
        checking.wait(10)
        with pytest.raises(faults.WriteInDoubtError, match="still being recovered"):
            pay("B")
        refused.set()
    assert (first.result(), len(bank.ledger)) == ("paid", 1)


def test_many_threads_each_pay_once():
    ledger, failed = [], set()

    def pay(bill):
        is_first = bill not in failed
        failed.add(bill)
        if bill % 2 or not is_first:
            ledger.append(bill)
        if is_first:
            raise TimeoutError
        return True

    guarded = live.guard(live.Tool(pay, "write", check=lambda bill: bill in ledger))
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(guarded, range(200)))
    assert sorted(ledger) == list(range(200))


def test_it_logs_its_decisions_and_no_argument(caplog):
    with caplog.at_level(logging.INFO, "recov_env.guard"):
        Bank(http(429, retry_after=2)).guard("read")("secret")
    assert caplog.messages[0] == "pay: rate_limit (HTTPStatusError), at 0.0 s: WAIT 2 s"
    assert (caplog.messages[1][-4:], "secret" in caplog.text) == ("CALL", False)


async def afind(bill):
    return None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: live.guard(Bank().pay), r"must be a live\.Tool"),
        (lambda: live.guard(live.Tool(Bank().pay, "write", check=afind)), "afind is async"),
        (lambda: Bank().guard("read", dedline=1), "did you mean 'deadline'"),
        (lambda: live.guard(live.Tool(abs, "read"), sleep=1), "sleep must be"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(TypeError, match=message):
        make()


refusals = st.sampled_from([401, 400, 410, 429, 503]).map(http) | st.builds(
    http, st.just(429), retry_after=st.sampled_from([0, 1, 4, 50])
)
unknowns = st.sampled_from([*UNKNOWN, faults.ToolError("Something went wrong")])
scripts = st.lists(refusals | unknowns | unknowns.map(Landed), max_size=12)


@pytest.mark.slow
@settings(max_examples=400)
@given(
    scripts,
    scripts,
    st.lists(refusals | unknowns, max_size=6),
    st.sampled_from(["write", "keyed"]),
    st.sets(st.sampled_from(["fallback", "check", "reauth"])),
)
def test_on_any_errors_it_ends_in_time_tells_the_truth_and_never_duplicates(
    pay, wire, find, effect, means
):
    bank = Bank(*pay, wire=wire, find=find)
    guarded, key = bank.guard(effect, *means, deadline=8, harm=0), effect == "keyed" or None
    for attempt in range(3):  # as an agent that tries again would
        bank.now = 0
        try:
            guarded("B", idempotency_key=key and f"key-{attempt}")
        except faults.WriteInDoubtError:
            assert len(bank.ledger) <= 1
        except Exception:
            assert not bank.ledger
        else:
            assert len(bank.ledger) == 1
            break
        finally:
            assert bank.now <= 8
