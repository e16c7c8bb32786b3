"""The guard on scripted failures."""

import asyncio
import functools
import inspect
import io
import itertools
import logging
import pickle
import subprocess
import sys

import httpx
import pytest
from guard_support import Bank, http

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
        bank.guard("read")("B")
    assert (bank.ticks(), raised.value) == ([0, 5, 15, 40, 59], errors[4])


def test_it_follows_the_profile():
    bank = Bank(http(503))
    noise = {"timeout": 0.1, "outage_seconds": [[99, 0], [100, 1]]}
    assert bank.guard("read", noise=noise, deadline=200, tick=10)("B") == "paid"
    assert 100 <= bank.now < 110


def test_every_wait_has_jitter_and_so_has_the_last():
    banks = [Bank(*[http(503)] * 4) for _ in range(20)]
    assert [bank.guard("read")("B") for bank in banks] == ["paid"] * 20
    for retry in range(1, 5):
        assert len({bank.calls[retry][1] for bank in banks}) == 20


@pytest.mark.parametrize("status", [429, 503])
def test_it_obeys_each_retry_after(status):
    bank = Bank(http(status, retry_after=7), http(status, retry_after=3), http(429, retry_after=0))
    assert bank.guard("read")("B") == "paid"
    gaps = [later - one for (_, one), (_, later) in itertools.pairwise(bank.calls)]
    assert [hint <= gap < hint + 2 for gap, hint in zip(gaps, (7, 3, 0), strict=True)] == [True] * 3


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

    assert live.guard(live.Tool(bank.pay, "read", reauth=log_in), sleep=bank.sleep)("B") == "paid"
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
    assert bank.guard("write", "fallback", atomic=True)("B") == "paid"
    assert (bank.names(), bank.ticks()) == (["pay", "wire", "wire"], [0, 0, 3])


def test_a_returned_response_is_a_failure_too_and_a_reads_text_never_is():
    replies = [http(503).response, http(429, retry_after=2).response, http(404).response]
    sleeps, get = [], lambda: replies.pop(0)
    assert live.guard(live.Tool(get, "read"), sleep=sleeps.append)().status_code == 404
    assert live.guard(live.Tool(lambda: "Error: timed out", "read"), sleep=pytest.fail)()
    assert (len(sleeps), replies) == (2, [])


@pytest.mark.parametrize("bug", [KeyError("timeout"), ValueError("bad rate limit"), http(409)])
def test_an_exception_that_is_no_fault_passes_through(bug):
    bank = Bank(http(503), bug)
    with pytest.raises(type(bug)) as raised:
        bank.guard("read")("B")
    assert (raised.value, len(bank.calls)) == (bug, 2)


def test_a_stream_is_not_sent_again_empty():
    def upload(file):
        file.read()
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        live.guard(live.Tool(upload, "idempotent"), sleep=pytest.fail)(io.BytesIO(b"data"))


@pytest.mark.parametrize("effect", ["read", "write"])
@pytest.mark.parametrize("is_hidden", [False, True])
def test_an_async_tool_sleeps_without_blocking(effect, is_hidden):
    bank, ticks = Bank(http(429, retry_after=0.05)), []

    async def pay(bill):
        return bank.pay(bill)

    async def main():
        call = asyncio.ensure_future(guarded("B"))
        while not call.done():
            ticks.append(len(bank.calls))
            await asyncio.sleep(0.001)
        return call.result()

    function = functools.wraps(pay)(lambda bill: pay(bill)) if is_hidden else pay
    guarded = live.guard(live.Tool(function, effect, atomic=True), tick=0.05, deadline=3)
    assert (asyncio.run(main()), len(bank.ledger), ticks.count(1) > 1) == ("paid", 1, True)


@pytest.mark.parametrize("deadline", [0.001, 0.3, 2.5, 59.9, 900, 86_400.5, 1e12])
def test_any_positive_deadline_is_kept(deadline):
    bank = Bank(TimeoutError(), *[http(503)] * 50)
    with pytest.raises(httpx.HTTPStatusError):
        bank.guard("read", deadline=deadline)("B")
    assert (len(bank.calls) > 1, bank.now <= deadline) == (True, True)


def test_a_long_deadline_is_used():
    bank = Bank(*[http(503)] * 50)
    bank.guard("read", deadline=900, errors="return")("B")
    assert (len(bank.calls) > 3, bank.now > 600) == (True, True)


def test_events_tell_each_calls_story_to_the_caller_the_log_and_the_span(caplog):
    from opentelemetry.sdk.trace import TracerProvider

    events, bank = [], Bank(http(429, retry_after=2), None, http(410))
    pay = bank.guard("read", on_event=events.append)
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("test")
    with caplog.at_level(logging.INFO), tracer.start_as_current_span("job") as span:
        pay("secret")
        with pytest.raises(httpx.HTTPStatusError):
            pay("secret")
        pay("secret")
    kinds = ["fault", "wait", "call", "recovered", "fault", "gave_up"]
    assert [event.kind for event in events] == kinds
    assert [event.call_id == events[0].call_id for event in events] == [True] * 4 + [False] * 2
    assert (events[1].fault, events[1].error, int(events[1].seconds)) == (
        "rate_limit",
        "HTTPStatusError",
        2,
    )
    assert [event.name for event in span.events] == [f"recov.{kind}" for kind in kinds]
    assert span.events[0].attributes["recov.call_id"] == events[0].call_id
    assert caplog.messages[0].startswith("pay: rate_limit (HTTPStatusError), at 0.0 s: WAIT ")
    assert "secret" not in f"{caplog.text} {events}"


def test_an_on_event_that_raises_loses_no_result(caplog):
    assert Bank(TimeoutError()).guard("read", on_event=lambda event: 1 / 0)("B") == "paid"
    assert "on_event raised" in caplog.text


def test_errors_can_be_returned_as_words():
    pay = Bank(TimeoutError(), http(410)).guard("write", errors="return")
    assert pay("B").startswith("Error: pay may or may not have landed, so it was not sent again.")
    assert pay("B").startswith("Error: pay was not sent: an earlier call")
    assert (pay("C"), pay("C")) == ("Error: HTTPStatusError: HTTP 410", "paid")


def test_a_model_is_not_shown_the_secrets_of_a_url():
    error = ValueError("400 for url 'https://me:SEKRET@shop.invalid/pay?key=SEKRET'. Is it right?")
    reply = Bank(error).guard("read", errors="return")("B")
    assert reply == "Error: ValueError: 400 for url 'https://shop.invalid/pay'. Is it right?"


@pytest.mark.parametrize("words", ["Authorization: Bearer SEKRET1234abcd", "password=SEKRET1234"])
def test_a_model_is_not_shown_a_token_or_a_password(words):
    reply = Bank(ValueError(f"bad request with {words}")).guard("read", errors="return")("B")
    assert (reply.startswith("Error: ValueError: bad request"), "SEKRET" in reply) == (True, False)


def times_out(bill):
    raise TimeoutError


def renamed(bill):
    return bill


renamed = live.guard(live.Tool(renamed, "read"))


def test_it_survives_pickling_with_its_doubts():
    pay = live.guard(live.Tool(times_out, "write"), errors="return")
    assert "so it was not sent again" in pay("B")
    assert "was not sent: an earlier call" in pickle.loads(pickle.dumps(pay))("B")
    assert pickle.loads(pickle.dumps(renamed)) is renamed


def test_it_can_be_a_method():
    class Shop:
        def price(self, item):
            return self, item

        price = live.guard(live.Tool(price, "read"))

    assert (shop := Shop()).price("tea") == (shop, "tea")


async def afind(bill):
    return None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: live.guard(Bank().pay), r"must be a live\.Tool"),
        (lambda: live.guard(live.Tool(Bank().pay, "write", check=afind)), "afind is async"),
        (lambda: Bank().guard("read", dedline=1), "did you mean 'deadline'"),
        (lambda: Bank().guard("read", deadline=0), "deadline must be"),
        (lambda: Bank().guard("read", errors="ignore"), "errors must be one of"),
        (lambda: Bank().guard("read", on_event=afind), "on_event must be a plain"),
        (lambda: Bank().guard("write", scope=7), "scope must be text"),
        (lambda: Bank().guard("write", atomic="yes"), "atomic must be"),
        (lambda: Bank().guard("write", journal=7), "journal must be"),
        (lambda: Bank().guard("write", journal="mysql://me:pw@db"), "not mysql://$"),
        (lambda: live.guard(live.Tool(abs, "read"), sleep=1), "sleep must be"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("has_landed", [False, True])
def test_a_call_that_settles_an_earlier_doubt_tells_of_it_once(caplog, has_landed):
    paid, events, errors = [], [], [KeyboardInterrupt()]

    def pay(bill):
        paid.extend([bill] * (has_landed or not errors))
        if errors:
            raise errors.pop()

    tool = live.Tool(pay, "write", check=lambda bill: bill in paid, settles_within=5)
    guarded = live.guard(tool, sleep=id, on_event=events.append)
    with caplog.at_level(logging.DEBUG):
        with pytest.raises(KeyboardInterrupt):
            guarded("B")
        guarded("B")
    (ending,) = (event for event in events if event.kind == "recovered")
    assert paid == ["B"]
    assert caplog.messages[0] == f"pay: sending, as {ending.doubt_id} in the journal"
    assert "None" not in caplog.text
