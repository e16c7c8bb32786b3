"""What the calls of one process share, on an event loop whose clock jumps from timer to timer."""

import asyncio
import selectors
import time
import uuid

import pytest
from guard_support import http

from recov_env import faults, live
from recov_env.guard import driving


@pytest.fixture
def run(monkeypatch):
    now = [0.0]

    class Jumping(selectors.DefaultSelector):
        def select(self, timeout=None):
            now[0] += timeout or 0
            return super().select(0)

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    # Another thread's work would take no time on this clock, and yet not be waited for.
    monkeypatch.setattr(driving, "_start_async", lambda s, c: driving._start(s, c, asyncio.sleep))
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(Jumping())) as runner:
        yield runner.run


class Service:
    def __init__(self, down_for=0, bad=()):
        self.down_for, self.bad, self.requests = down_for, bad, []

    async def get(self, item, idempotency_key=None):
        self.requests.append(time.monotonic())
        await asyncio.sleep(0.02)
        if time.monotonic() < self.down_for or item in self.bad:
            raise http(503)
        return "ok"

    async def mirror(self, item):
        return "mirrored"


async def traffic(call, items, each_second):
    """Each call's result or error, when it began, and how long it took."""

    async def one(number, item):
        await asyncio.sleep(began := number / each_second)
        (result,) = await asyncio.gather(call(item, uuid.UUID(int=number)), return_exceptions=True)
        return result, began, time.monotonic() - began

    return await asyncio.gather(*map(one, range(len(items)), items))


def guarded(service, effect="read", **helpers):
    return live.guard(live.Tool(service.get, effect, **helpers), journal=":memory:")


def test_a_long_outage_gets_a_tenth_of_the_requests_and_its_end_is_seen(run):
    service = Service(down_for=300)
    calls = run(traffic(guarded(service), range(4 * 320), 4))
    assert sum(at < 300 for at in service.requests) <= 120
    assert {result for result, began, _ in calls if began > 305} == {"ok"}
    assert max(took for _, began, took in calls if 61 < began < 300) < 0.1
    assert {type(result) for result, _, _ in calls[400:410]} >= {faults.OutageError}


@pytest.mark.parametrize("effect", ["read", "keyed"])
def test_a_short_outage_loses_nothing(run, effect):
    service = Service(down_for=10)
    calls = run(traffic(guarded(service, effect), range(200), 20))
    assert [result for result, _, _ in calls] == ["ok"] * 200
    assert sum(at < 10 for at in service.requests) < 10
    assert max(began + took for _, began, took in calls) < 17


def test_calls_that_are_all_alike_are_held_back_too(run):
    service = Service(down_for=300)
    run(traffic(guarded(service), [7] * 1200, 4))
    assert len(service.requests) <= 120


def test_one_bad_item_is_no_outage(run):
    calls = run(traffic(guarded(Service(bad=[7])), [7, 7, 7, 7, 7, 1] * 80, 4))
    assert {(result, took < 0.1) for result, _, took in calls[5::6]} == {("ok", True)}


def test_a_few_bad_items_do_not_keep_a_good_one_from_probing(run):
    calls = run(traffic(guarded(Service(bad=[7, 8, 9])), [*[7, 8, 9] * 9, 1] * 9, 4))
    assert {(result, took < 5) for result, _, took in calls[27::28]} == {("ok", True)}


def test_in_an_outage_the_fallback_is_used_at_once(run):
    service = Service(down_for=300)
    calls = run(traffic(guarded(service, fallback=service.mirror), range(400), 4))
    assert {(result, took < 0.1) for result, _, took in calls[20:]} == {("mirrored", True)}


def test_a_write_that_was_never_sent_leaves_no_doubt(run):
    service = Service(down_for=100)
    pay = guarded(service, "write")
    calls = run(traffic(pay, range(360), 4))
    unsent = [n for n, (result, _, _) in enumerate(calls) if type(result) is faults.OutageError]
    assert len(unsent) > 100
    run(asyncio.sleep(60))
    assert {run(pay(number, uuid.UUID(int=number))) for number in unsent} == {"ok"}


def test_a_refresh_that_was_given_up_is_tried_by_a_call_that_has_time_left(run):
    service, tokens = Service(down_for=70), []

    async def get(item, key):
        if not tokens:
            raise http(401)
        return "ok"

    async def log_in():
        tokens.append(await service.get(0))

    calls = run(traffic(live.guard(live.Tool(get, "read", reauth=log_in)), range(2), 1 / 50))
    assert [result == "ok" for result, _, _ in calls] == [False, True]


def test_many_401s_on_two_tools_share_one_refresh(run):
    tokens = {"client": 0, "server": 1}

    async def get(item, key):
        sent = tokens["client"]
        await asyncio.sleep(item / 100)
        if sent != tokens["server"]:
            raise http(401)
        return "ok"

    async def log_in():
        tokens["server"] += 1
        await asyncio.sleep(0.5)
        tokens["client"] = tokens["server"]

    tools = [live.guard(live.Tool(get, "read", reauth=log_in)) for _ in range(2)]
    calls = run(traffic(lambda item, key: tools[item % 2](item, key), range(200), 1000))
    assert ({result for result, _, _ in calls}, tokens["server"]) == ({"ok"}, 2)
