"""Which calls a doubt holds back, and what a check proves, against a real server."""

import asyncio
import json
import threading
import time
import uuid
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import httpx
import pytest
import requests
from payment_server import (
    FIND,
    PATIENCE,
    PAY,
    Reply,
    Till,
    has_waiter,
    held_back,
    in_doubt,
    landed,
    receipt,
    run,
    serving_payments,
    sync_and_async,
    until,
    with_async_httpx,
)
from pydantic import BaseModel

from recov_env import faults, live


@pytest.fixture
def server():
    with serving_payments() as server:
        yield server


# A caller that gives up.


@pytest.mark.parametrize(
    ("reply", "declared"),
    [(landed(504, after=5), {"check": True}), (Reply(429), {"atomic": True})],
    ids=["landed", "refused"],
)
def test_a_task_that_is_cancelled_in_a_wait_and_calls_again_pays_once(
    server, journal, reply, declared
):
    server.script(reply)
    waiting = asyncio.Event()

    async def sleep(seconds):
        if not waiting.is_set():
            waiting.set()
            await asyncio.Event().wait()
        server.sleep(seconds)

    pay = live.guard(Till(server, with_async_httpx).tool(**declared), sleep=sleep, journal=journal)

    async def caller():
        first = asyncio.create_task(pay("A"))
        await asyncio.wait_for(waiting.wait(), PATIENCE)
        first.cancel()
        server.sleep(5)
        return await pay("A"), first.cancelled()

    assert (asyncio.run(caller()), server.orders) == ((receipt("A"), True), ["A"])


@pytest.mark.parametrize("check", [False, True])
def test_a_task_that_is_cancelled_in_mid_write_leaves_a_doubt(server, check):
    server.script(landed(200, gate=(gate := threading.Event())))
    pay = live.guard(Till(server, with_async_httpx).tool(check=check))

    async def caller():
        first = asyncio.create_task(pay("A"))
        await asyncio.to_thread(until, lambda: server.ledger)
        first.cancel()
        await asyncio.wait([first])
        gate.set()

    asyncio.run(caller())
    if check:
        assert run(pay("A")) == receipt("A")
    else:
        held_back(pay, "A")
    assert server.orders == ["A"]


@pytest.mark.parametrize(
    ("reply", "declared"),
    [(Reply(429), {"atomic": True}), (Reply(429), {"check": True}),
     (landed(504, after=2), {"check": True})],
    ids=["refused", "refused and checked", "landed"],
)  # fmt: skip
def test_a_thread_that_is_abandoned_in_a_wait_and_its_resend_pay_once(
    server, journal, reply, declared
):
    server.script(reply)
    waiting = threading.Event()

    def sleep(seconds):
        if not waiting.is_set():
            waiting.set()
            until(lambda: has_waiter(journal))
        server.sleep(seconds)

    pay = live.guard(Till(server).tool(**declared), sleep=sleep, journal=journal)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(pay, "A")
        assert waiting.wait(PATIENCE)
        if declared.get("check"):
            assert pay("A") == receipt("A")
        else:
            assert "has landed while this one waited" in str(held_back(pay, "A"))
    assert (first.result(), server.orders) == (receipt("A"), ["A"])


def test_an_interrupt_from_the_keyboard_in_mid_write_leaves_a_doubt(server):
    till = Till(server)

    def pay(order):
        till.pay(order)
        raise KeyboardInterrupt

    guarded = live.guard(till.tool("write", pay))
    with pytest.raises(KeyboardInterrupt):
        guarded("A")
    held_back(guarded, "A")
    assert server.orders == ["A"]


def test_two_calls_alike_that_meet_no_fault_are_two_writes(server, journal):
    server.script(landed(200, gate=(gate := threading.Event())))
    pay = live.guard(Till(server).tool())
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(pay, "A")
        until(lambda: server.ledger)
        second = pool.submit(pay, "A")
        until(lambda: has_waiter(journal))
        gate.set()
    assert [first.result(), second.result()] == [receipt("A"), receipt("A", 2)]


# A resend in another form.

MAIL = {"to": ["ann@example.com", "bo@example.com"], "subject": "Invoice 7", "amount": 12.5}
FIRST_ID, SECOND_ID = (uuid.UUID(int=2**120 + number, version=4) for number in (1, 2))
RESENDS = {
    "reordered": ({}, {"to": MAIL["to"][::-1]}),
    "another case": ({}, {"subject": "invoice 7 "}),
    "a number as text": ({}, {"amount": "12.50"}),
    "one more argument": ({}, {"priority": "high"}),
    "a fresh uuid": ({"id": FIRST_ID}, {"id": SECOND_ID}),
    "a fresh uuid in hex": ({"id": f"req_{FIRST_ID.hex}"}, {"id": f"req_{SECOND_ID.hex}"}),
    "a nested uuid": ({"meta": {"n": 1, "id": FIRST_ID}}, {"meta": {"n": 1, "id": SECOND_ID}}),
    "a later time": ({"at": "2026-03-01T10:01:07Z"}, {"at": "2026-03-01T10:01:49Z"}),
    "reworded": ({"text": "Your refund is on its way"}, {"text": "We have sent you the refund"}),
    "in Chinese": (
        {"text": "您的退款已经处理完毕请注意查收"},
        {"text": "我们已经为您办理了退款请查收"},
    ),
    "in Japanese": ({"text": "返金の手続きが完了しました"}, {"text": "ご返金を完了いたしました"}),
    "in Thai": ({"text": "เราได้คืนเงินให้คุณแล้ว"}, {"text": "การคืนเงินเสร็จสมบูรณ์แล้ว"}),
}


def mailer(server, **declared):
    till = Till(server)

    def send(**fields):
        return till.request(PAY, json.loads(json.dumps(fields, default=str)))

    return till.guard("write", send, **declared)


@pytest.mark.parametrize(("first", "second"), RESENDS.values(), ids=RESENDS)
def test_a_resend_in_another_form_is_held_back(server, first, second):
    server.script(landed(504))
    send = mailer(server)
    assert in_doubt(send, **MAIL | first).id == held_back(send, **MAIL | second).id
    assert len(server.ledger) == 1


@pytest.mark.parametrize(
    "change", [{"to": MAIL["to"][:1]}, {"subject": "Invoice 8"}, {"amount": 1}]
)
def test_a_different_call_goes_through_and_settles_nothing(server, change):
    server.script(landed(504))
    send = mailer(server)
    in_doubt(send, **MAIL)
    assert send(**MAIL | change)["receipt"] == 2
    held_back(send, **MAIL)
    assert len(server.ledger) == 2


def test_same_tells_apart_calls_that_differ_only_in_a_uuid(server):
    server.script(landed(504))
    send = mailer(server, same="id")
    in_doubt(send, **MAIL, id=FIRST_ID)
    assert send(**MAIL, id=SECOND_ID)["receipt"] == 2
    held_back(send, **MAIL | {"amount": 1}, id=FIRST_ID)


def test_a_near_call_is_held_back_for_an_hour_and_the_same_one_for_good(server, monkeypatch):
    server.script(landed(504))
    send, now = mailer(server), time.time()
    in_doubt(send, **MAIL, id=FIRST_ID)
    monkeypatch.setattr(time, "time", lambda: now + 3500)
    assert "same=" in str(held_back(send, **MAIL, id=SECOND_ID))
    monkeypatch.setattr(time, "time", lambda: now + 400 * 86_400)
    assert send(**MAIL, id=SECOND_ID)["receipt"] == 2
    held_back(send, **MAIL, id=FIRST_ID)


@sync_and_async
@pytest.mark.parametrize("status", [402, 429])
def test_a_refusal_for_one_payee_leaves_anothers_doubt(server, client, status):
    server.script(landed(504), status)
    pay = Till(server, client).guard()
    first = in_doubt(pay, "ann")
    with pytest.raises((requests.HTTPError, httpx.HTTPStatusError)):
        run(pay("bo"))
    assert (held_back(pay, "ann").id, run(pay("bo"))) == (first.id, receipt("bo", 2))
    assert server.orders == ["ann", "bo"]


@pytest.mark.parametrize(
    "payees",
    [("Ann Marie de Vries", "Bo van der Berg"), (str(FIRST_ID), str(SECOND_ID))],
    ids=["long names", "uuids"],
)
def test_a_payee_that_is_taken_for_another_is_refused_and_settles_nothing(server, payees):
    server.script(landed(504))
    pay, (ann, bo) = Till(server).guard(), payees
    first = in_doubt(pay, ann, 5)
    assert "same=" in str(held_back(pay, bo, 5))
    assert (held_back(pay, ann, 5).id, server.orders) == (first.id, [ann])


@pytest.mark.parametrize("same", [["body"], ["body.order"]], ids=str)
def test_a_doubt_outlives_a_release_that_declares_same(server, same):
    """That is what the guard's own error advises."""
    server.script(landed(504))
    till = Till(server)

    def pay(body):
        return till.request(PAY, body)

    in_doubt(till.guard("write", pay), {"order": "A"})
    held_back(till.guard("write", pay, same=same), {"order": "A"})
    assert server.orders == ["A"]


@pytest.mark.parametrize("change", ["none", "a cookie", "a new token"])
def test_a_session_among_the_arguments_does_not_hide_a_resend(server, change):
    server.script(landed(504, headers={"Set-Cookie": "node=2"} if change == "a cookie" else {}))

    def pay(session, order):
        url = f"{server.url}/payments"
        session.post(url, json={"order": order}, timeout=PATIENCE).raise_for_status()

    guarded = Till(server).guard("write", pay)
    with requests.Session() as session:
        session.trust_env, session.auth = False, ("shop", "first")
        in_doubt(guarded, session, "A")
        session.auth = ("shop", "second" if change == "a new token" else "first")
        held_back(guarded, session, "A")
    assert server.orders == ["A"]


def test_a_change_to_self_does_not_hide_the_resend_of_a_guarded_method(server):
    server.script(landed(504))

    class Shop:
        def __init__(self):
            self.requests_made = 0

        def pay(self, order):
            self.requests_made += 1
            return Till(server).pay(order)

        pay = live.guard(live.Tool(pay, "write"))

    shop = Shop()
    assert in_doubt(shop.pay, "A").id == held_back(shop.pay, "A").id
    assert server.orders == ["A"]


def test_arguments_that_do_not_bind_leave_no_doubt(server):
    pay = Till(server).guard()
    with pytest.raises(TypeError, match="currency"):
        pay("A", currency="EUR")
    assert pay("A") == receipt("A")


# A tool that changes its argument.


@dataclass
class Basket:
    items: list


@dataclass(slots=True)
class SlottedBasket:
    items: list


class TupleBasket(NamedTuple):
    items: list


class ModelBasket(BaseModel):
    items: list


class PlainBasket:
    def __init__(self, items):
        self.items = items


# How to make each kind of argument, and how to reach the items in it.
HOLDERS = {
    "list": (list, lambda held: held),
    "deque": (deque, lambda held: held),
    "dict": (lambda items: {"items": items}, lambda held: held["items"]),
    "defaultdict": (lambda items: defaultdict(list, items=items), lambda held: held["items"]),
    "dataclass": (Basket, lambda held: held.items),
    "dataclass with slots": (SlottedBasket, lambda held: held.items),
    "named tuple": (TupleBasket, lambda held: held.items),
    "model": (lambda items: ModelBasket(items=items), lambda held: held.items),
    "namespace": (lambda items: SimpleNamespace(items=items), lambda held: held.items),
    "object": (PlainBasket, lambda held: held.items),
}
each_holder = pytest.mark.parametrize(("make", "items_of"), HOLDERS.values(), ids=HOLDERS)


def emptying(server, items_of, **declared):
    till = Till(server)

    def ship(order, basket):
        items = items_of(basket)
        return till.request(PAY, {"order": order, "items": [items.pop() for _ in list(items)]})

    return till.guard("write", ship, **declared)


@each_holder
def test_a_tool_that_empties_its_argument_is_retried_with_the_whole(server, make, items_of):
    server.script(429, 429)
    result = emptying(server, items_of, atomic=True)("A", make(["hat", "cap"]))
    assert server.ledger == [result] == [{"receipt": 1, "order": "A", "items": ["cap", "hat"]}]


@each_holder
def test_a_tool_that_empties_its_argument_is_not_sent_twice(server, make, items_of):
    server.script(landed(504))
    ship = emptying(server, items_of)
    in_doubt(ship, "A", make(["hat", "cap"]))
    held_back(ship, "A", make(["hat", "cap"]))
    assert [each["items"] for each in server.ledger] == [["cap", "hat"]]


@pytest.mark.parametrize(
    "change",
    [lambda body: body.update(attempt=body.get("attempt", 0) + 1), lambda body: body.pop("amount")],
    ids=["adds", "removes"],
)
def test_a_resend_of_the_very_object_that_the_tool_changed_is_held_back(server, change):
    server.script(landed(504))
    till, body = Till(server), {"order": "A", "amount": 5}

    def pay(body):
        sent = dict(body)
        change(body) if "amount" in body else None
        return till.request(PAY, sent)

    guarded = till.guard("write", pay)
    in_doubt(guarded, body)
    held_back(guarded, body)
    assert server.orders == ["A"]


# What a check proves.


@sync_and_async
@pytest.mark.parametrize("settles_within", [None, 5])
def test_a_check_that_finds_an_earlier_refund_does_not_prove_a_later(
    server, client, settles_within
):
    refund = Till(server, client).guard(check=True, settles_within=settles_within)
    assert run(refund("A", 5)) == receipt("A")
    server.script(504)
    assert "had found something before" in str(in_doubt(refund, "A", 3))
    held_back(refund, "A", 3)
    assert server.ledger == [receipt("A")]


@sync_and_async
def test_a_check_that_finds_a_later_refund_does_not_prove_an_earlier(server, client):
    server.script(504)
    refund = Till(server, client).guard(check=True)
    in_doubt(refund, "A", 3)
    assert run(refund("A", 5)) == receipt("A")
    held_back(refund, "A", 3)
    assert server.ledger == [receipt("A")]


def test_an_earlier_refund_that_commits_late_does_not_prove_a_later(server):
    server.script(landed(504, after=70), 504)
    refund = Till(server).guard(check=True)
    in_doubt(refund, "A", 5)
    server.sleep(69 - server.now)
    in_doubt(refund, "A", 3)
    server.sleep(2)
    held_back(refund, "A", 3)
    assert server.ledger == [receipt("A")]


HOLLOW = [
    {"data": []},
    {"object": "list", "data": [], "has_more": False},
    {"refunds": [], "page": 1},
    {"total": 0, "hits": []},
    {"status": "not_found"},
    {"found": False},
    "not found",
    "No refunds found for this order.",
    "[]",
    "Error: 503",
    {"error": "unavailable"},
]


@pytest.mark.parametrize("answer", HOLLOW, ids=str)
def test_a_check_that_always_answers_something_shows_no_success(server, answer):
    server.script(504)
    server.script(*[Reply(body=answer)] * 50, on=FIND)
    pay = Till(server).guard(check=True)
    assert in_doubt(pay, "A").id == held_back(pay, "A").id
    assert server.orders == []


@pytest.mark.parametrize("answer", HOLLOW, ids=str)
def test_nor_does_one_that_is_not_asked_beforehand(server, journal, answer):
    server.script(504)
    server.script(*[Reply(body=answer)] * 50, on=FIND)
    tool = Till(server).tool(check=True)
    pay = live.guard(tool, precheck=False, sleep=server.sleep, journal=journal)
    assert in_doubt(pay, "A").id == held_back(pay, "A").id
    assert server.orders == []


@pytest.mark.parametrize(
    "answer",
    [{"data": []}, "not found", "Error: 503", {"error": "x"}, "503 Service Unavailable",
     "Request timed out", {"message": "Internal server error"}],
    ids=str,
)  # fmt: skip
def test_a_check_that_turns_from_nothing_to_a_hollow_answer_shows_no_success(server, answer):
    server.script(504)
    server.script(200, *[Reply(body=answer)] * 50, on=FIND)
    pay = Till(server).guard(check=True)
    assert in_doubt(pay, "A").id == held_back(pay, "A").id
    assert server.orders == []


@pytest.mark.parametrize("library", [requests, httpx])
def test_a_check_that_returns_a_failed_response_shows_nothing(server, library):
    """A failed response of requests is false, as "nothing" is."""
    server.script(landed(504))
    server.script(404, *[503] * 200, on=FIND)

    def find(order):
        url = f"{server.url}/payments?order={order}"
        if library is httpx:
            return httpx.get(url, trust_env=False, verify=False, timeout=PATIENCE)
        with requests.Session() as session:
            session.trust_env = False
            return session.get(url, timeout=PATIENCE)

    in_doubt(Till(server).guard(check=find, settles_within=2), "A")
    assert server.orders == ["A"]


@sync_and_async
def test_a_check_that_fails_for_a_while_is_asked_again(server, client):
    server.script(landed(504))
    server.script(503, 200, 503, 429, on=FIND)
    assert (run(Till(server, client).guard(check=True)("A")), server.orders) == (
        receipt("A"),
        ["A"],
    )


@sync_and_async
def test_a_check_that_fails_beforehand_stops_the_write_and_leaves_no_doubt(server, client):
    server.script(422, on=FIND)
    pay = Till(server, client).guard(check=True)
    with pytest.raises((requests.HTTPError, httpx.HTTPStatusError), match="was not sent"):
        run(pay("A"))
    assert (server.orders, run(pay("A"))) == ([], receipt("A"))


@sync_and_async
def test_a_write_that_is_found_late_answers_its_own_call_and_no_other(server, client):
    server.script(landed(504, after=300))
    pay, note = Till(server, client).guard(check=True), "thank you for the flowers"
    in_doubt(pay, "A", note=note)
    server.sleep(300)
    assert [run(pay("A", note=note))["receipt"] for _ in range(2)] == [1, 1]
    assert "has landed" in str(held_back(pay, "A", note="many thanks for those flowers"))
    assert server.orders == ["A"]


def test_a_lost_write_is_made_by_its_resend_once_it_must_have_settled(server, monkeypatch):
    server.script(504)
    pay, now = Till(server).guard(check=True), time.time()
    assert isinstance(in_doubt(pay, "A"), faults.ToolError)
    held_back(pay, "A")
    monkeypatch.setattr(time, "time", lambda: now + 1000)
    assert (pay("A"), server.orders) == (receipt("A"), ["A"])
