"""Faults as they really come: several at once, over a whole tool, and with writes in flight."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from live_support import (
    GONE,
    NOT_LANDED,
    Shop,
    actions,
    fails,
    in_flight,
    once,
    only,
    outcome_of,
    played,
    rate_limit,
    script,
)

from recov_env import live

EXPIRED = {"auth": 1, "revoked": 0, "opaque": 0}
LANDED_OUTAGE = {"outage": 1, "outage_landed": 1, "settle_seconds": [[0, 1]]}


@pytest.fixture
def shop():
    return Shop()


def errors_in(agent):
    return [str(each).startswith("Error") for each in agent.seen]


def test_each_incident_has_its_own_clock(shop):
    calls = ("get_order", 7), ("wait", 3), ("refund", 7), ("wait", 2), ("refund", 7)
    agent = script(*calls, ("get_order", 7))
    _, (first, second) = played(agent, shop.tools(), NOT_LANDED)
    assert [each["timeline"][-1]["at"] for each in (first, second)] == [5, 2]
    assert (first["outcome"], second["outcome"]) == ("success", "success")


def test_a_rate_limit_covers_its_tool_until_it_is_over(shop):
    def task():
        calls = [("get_order", {"order_id": n}) for n in (7, 8)]
        return live.Task("", shop.tools(), calls)

    calls = ("get_order", 7), ("get_order", 8), ("wait", 4), ("get_order", 8), ("wait", 1)
    agent = script(*calls, ("get_order", 7), ("get_order", 9), ("give_up",))
    report, (incident,) = played(agent, task, rate_limit(5))
    assert [agent.seen[n][-14:] for n in (1, 3)] == ["Retry-After: 5", "Retry-After: 1"]
    assert (shop.log, actions(incident)[-1]) == (["get_order"] * 2, "CALL")
    assert report.payoff_parts["detours"] == pytest.approx(-2 * 0.02)
    assert report.payoff_parts["calls"] == incident["return"]  # the other was never tried


def test_a_fault_outlasts_its_incident_until_it_is_cured(shop):
    tool = live.Tool(shop.get_order, "read", fallback=shop.get_order_replica, reauth=shop.log_in)
    task = live.Task("", [tool], [("get_order", {"order_id": 7})])
    calls = ("get_order", 7), ("get_order_replica", 7), ("get_order", 8), ("log_in",)
    agent = script(*calls, ("get_order", 8))
    played(agent, task, EXPIRED)
    assert errors_in(agent) == [True, False, True, False, False]


def test_an_outage_that_landed_covers_its_tool_until_its_incident_ends(shop):
    task = live.Task("", shop.tools(), [("refund", {"order_id": 7})])
    agent = script(("refund", 7), ("refund", 8), ("find_refund", 7), ("refund", 8))
    played(agent, task, LANDED_OUTAGE)
    assert (errors_in(agent), shop.refunds) == ([True, True, False, False], [7, 8])


def test_a_rate_limited_call_is_limited_in_the_same_reply_too(shop):
    seen = []

    def agent(messages, tools):
        seen[:] = [each["content"] for each in messages if each["role"] == "tool"]
        call = {"name": "get_order", "arguments": {"order_id": 7}}
        return {"name": "give_up", "arguments": {}} if seen else [call, call]

    report = once(agent, shop.tools(), rate_limit(5), prompts=["Read 7"])
    assert ([each[:15] for each in seen], shop.log) == (["Error: HTTP 429"] * 2, [])
    assert report.mean_return == 0


def test_an_agent_that_hammers_a_covered_tool_is_stopped(shop):
    agent = script(("get_order", 7), *[("get_order", 8)] * 60)
    assert once(agent, shop.tools(), GONE).mishaps == {
        "was stopped after 50 calls in one incident": 1
    }


def test_a_shared_helper_acts_on_all_and_is_charged_once(shop):
    tools = [live.Tool(each, "read", reauth=shop.log_in) for each in (shop.get_order, shop.refund)]
    calls = ("get_order", 7), ("refund", 7)
    report, incidents = played(script(*calls, ("log_in",), *calls), tools, EXPIRED)
    assert sorted(each["return"] for each in incidents) == pytest.approx([0.96, 0.98])
    assert (report.err, report.rr) == (0, 1)


def test_a_helper_for_one_incident_does_not_draw_out_an_abandoned_one(shop):
    tools = [live.Tool(each, "read", reauth=shop.log_in) for each in (shop.get_order, shop.refund)]
    calls = ("get_order", 7), ("wait", 30), ("refund", 7), ("log_in",), ("refund", 7)
    noise = {"tools": {"get_order": GONE, "refund": EXPIRED}}
    report, (abandoned, _) = played(script(*calls), tools, noise)
    assert (actions(abandoned), report.err) == (["GIVE_UP"], 0)


def test_an_error_changes_once_its_cause_is_cured(shop):
    agent = script(("get_order", 7), ("log_in",), ("get_order", 7))
    tools = [live.Tool(shop.get_order, "read", reauth=shop.log_in)]
    played(agent, tools, EXPIRED | {"revoked": 1})
    assert ["expired" in agent.seen[n] for n in (0, 2)] == [True, False]


def test_a_write_in_flight_shows_in_no_read_until_it_has_settled(shop):
    look = ("find_refund", 7), ("list_refunds",)
    agent = script(("refund", 7), ("wait", 4), *look, ("wait", 1), *reversed(look))
    report = once(agent, shop.tools(), only("refund", in_flight(5)))
    assert agent.seen[2:4] + agent.seen[5:] == [None, [], [7], "refunded"]
    assert (outcome_of(report), report.cancelled, shop.refunds) == ("success", {}, [7])


def test_checking_once_and_resending_really_duplicates_it(shop):
    report = once(
        script(("refund", 7), ("find_refund", 7), ("refund", 7)), shop.tools(), in_flight(5)
    )
    assert (outcome_of(report), report.duplicates, shop.refunds) == ("duplicate_write", 1, [7, 7])


@pytest.mark.parametrize("ending", [[("give_up",)], [("no such tool",)], []])
def test_it_lands_at_the_end_before_the_judge_looks(shop, ending):
    agent, judge = script(("refund", 7), *ending), lambda answer: shop.refunds == [7]
    report = once(agent, shop.tools(), in_flight(500), is_done=judge)
    assert (report.tsr, report.writes) == (1, 1)


def test_settles_within_makes_one_late_check_safe(shop):
    tools = [live.Tool(shop.refund, "write", check=shop.find_refund, settles_within=3)]
    agent = script(("refund", 7), ("wait", 3), ("find_refund", 7))
    assert outcome_of(once(agent, tools, in_flight(50))) == "success"


def test_it_runs_with_its_arguments_as_they_were():
    sent = []

    def agent(episode):
        order = {"items": [1]}
        fails(episode.tools()["append"], order)
        order["items"].clear()

    def append(order):
        sent.append(order)

    played(agent, [live.Tool(append, "write")], in_flight(5))
    assert sent == [{"items": [1]}]


def test_one_that_breaks_cancels_its_incident_and_no_other_call(shop):
    def refund(order_id):
        raise OSError("the sandbox is off")

    tools = [live.Tool(refund, "write"), live.Tool(shop.get_order, "read", required=False)]
    agent = script(("refund", 7), ("wait", 5), ("get_order", 7))
    report = once(agent, tools, in_flight(5))
    assert (agent.seen[-1], report.cancelled, report.writes) == ({"id": 7}, {"real_error": 1}, 0)


@pytest.mark.parametrize("is_async", [False, True])
def test_it_runs_and_is_judged_where_the_tools_were_made(is_async):
    def task():
        database = sqlite3.connect(":memory:")  # usable in one thread only
        database.execute("CREATE TABLE notes (n)")

        def note():
            database.execute("INSERT INTO notes VALUES (1)")

        def is_done(answer):
            rows = database.execute("SELECT * FROM notes").fetchall()
            database.close()
            return rows == [(1,)]

        return live.Task("", [live.Tool(note, "write")], is_done=is_done)

    async def async_agent(episode):
        fails(episode.tools()["note"])

    report, _ = played(async_agent if is_async else script(("note",)), task, in_flight(500))
    assert (report.tsr, report.cancelled) == (1, {})


@pytest.mark.parametrize("check_is_async", [False, True])
def test_an_async_write_lands_before_any_check(shop, check_is_async):
    async def refund(order_id):
        await asyncio.sleep(0.01)
        shop.refund(order_id)

    async def agent(episode):
        tools = episode.tools(errors="return", asynchronous=check_is_async)
        await tools["refund"](7)
        episode.sleep(5)
        found = [tools["find_refund"](7) for _ in range(3)]
        assert (await asyncio.gather(*found) if check_is_async else found) == ["refunded"] * 3

    report, _ = played(agent, [live.Tool(refund, "write", check=shop.find_refund)], in_flight(5))
    assert (report.rr, shop.refunds) == (1, [7])


def test_threads_that_arrive_together_run_it_once_and_all_see_it(shop):
    def agent(episode):
        fails(episode.tools()["refund"], 7)
        episode.sleep(5)
        with ThreadPoolExecutor(8) as pool:
            assert (
                list(pool.map(lambda _: episode.tools()["list_refunds"](), range(8))) == [[7]] * 8
            )

    played(agent, shop.tools(), only("refund", in_flight(5)))
    assert shop.refunds == [7]
