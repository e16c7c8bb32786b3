"""The report's duplicates, against the tools' own records."""

import asyncio
import random
import uuid
from collections import Counter
from contextlib import suppress

import httpx
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from live_support import (
    GONE,
    LANDED,
    MAY_HAVE_LANDED,
    NOT_LANDED,
    Shop,
    actions,
    fails,
    once,
    only,
    played,
    quietly,
    script,
)

from recov_env import faults, live

PROSE = (
    "Here is the money that we owe you",
    "We are paying you back today",
    "Sorry for the long wait",
)


class Bank:
    """One for each episode. A payment's `to` and `amount` say which it is."""

    def __init__(self):
        self.paid, self.keys = [], set()

    def pay(self, to, amount=1, memo=None, request_id=None, urgent=None):
        self.paid.append((frozenset(name.lower() for name in to), float(amount)))
        return "paid"

    def pay_by_post(self, to, amount=1, memo=None, request_id=None, urgent=None):
        return self.pay(to, amount)

    def keyed_pay(self, to, amount=1, memo=None, request_id=None, urgent=None, key=None):
        if key not in self.keys:
            self.keys |= {key} - {None}
            self.pay(to, amount)
        return "paid"

    def find(self, to, amount=1):
        return (frozenset(name.lower() for name in to), float(amount)) in self.paid

    def balance(self, account=0):
        return 0

    @property
    def duplicates(self):
        return len(self.paid) - len(set(self.paid))


def on_banks(agent, same=None, **arguments):
    """The report, and the duplicates that the banks have on record."""
    banks = []

    def tools():
        banks.append(bank := Bank())
        return [
            live.Tool(bank.pay, "write", fallback=bank.pay_by_post, check=bank.find, same=same),
            live.Tool(bank.keyed_pay, "keyed", key="key", same=same),
            live.Tool(bank.balance, "read"),
        ]

    report = quietly(agent, tools, **{"episodes": 100, **arguments})
    assert report.mishaps == {}
    return report, sum(bank.duplicates for bank in banks)


@pytest.mark.parametrize(
    "again",
    [
        lambda: {"request_id": uuid.uuid4()},
        lambda: {"to": ["bo", "ann"]},
        lambda: {"to": ["ANN", "Bo"]},
        lambda: {"urgent": True},
        lambda: {"memo": PROSE[1]},
        lambda: {"amount": "5"},
    ],
)
def test_a_resend_in_another_form_is_a_duplicate_with_the_regret_of_a_plain_one(again):
    def resending(changes):
        def agent(episode):
            first = {"to": ["ann", "bo"], "amount": 5, "memo": PROSE[0], "request_id": uuid.uuid4()}
            if episode.tools(errors="return")["pay"](**first) != "paid":
                episode.tools(errors="return")["pay"](**first | changes())

        return agent

    (report, really), (plain, _) = (on_banks(resending(each), inject=1) for each in (again, dict))
    assert (report.duplicates, report.undecided) == (really, 0)
    assert (report.duplicates_by_tool, report.err) == ({"pay": really}, plain.err)
    assert really > 5


def test_three_people_whose_names_have_spaces_are_paid_once_each():
    agent = script(*(("pay", [name], 5) for name in ("Ann Lee", "Bo Ray", "Cy de Vries")))
    report, really = on_banks(agent)
    assert (report.duplicates, really, report.outcomes["duplicate_write"]) == (0, 0, 0)


def test_another_city_is_another_call_and_capitals_are_a_retry():
    def weather(city):
        return "sunny"

    calls = [("weather", city) for city in ("Rivermist", "San Francisco", "RIVERMIST")]
    _, (first, second) = played(script(*calls), [live.Tool(weather, "read")], NOT_LANDED)
    assert (actions(first), first["outcome"], actions(second)) == (["CALL"], "success", ["GIVE_UP"])


def test_every_write_sent_twice_is_counted():
    report, really = on_banks(script(*(("pay", [name]) for name in "aabbcc")))
    assert report.duplicates == really > 150


def test_abandoning_a_read_shields_nothing():
    agent = script(("balance",), ("pay", ["ann"]), ("pay", ["ann"]))
    noise = {"tools": {"balance": GONE, "pay": LANDED}}
    report, really = on_banks(agent, noise=noise, inject=1, episodes=30)
    assert (report.duplicates, really) == (30, 30)
    assert report.incidents_by_tool == {"balance": 30, "pay": 30}


def test_a_duplicate_that_follows_a_fault_on_another_tool_counts_in_err():
    shop, step = Shop(), [("refund", 7), ("get_order", 7)]
    report = once(script(*step, *step), shop.tools(), only("get_order", NOT_LANDED))
    assert (shop.refunds, report.duplicates, report.err, report.err_writes) == ([7, 7], 1, 3, 3)
    assert report.regret_by_mistake == {"sent refund again after it had gone through": 3}


def test_a_duplicate_before_any_fault_is_counted_and_is_no_regret():
    agent = script(("refund", 7), ("refund", 7), ("get_order", 7), ("get_order", 7))
    report = once(agent, Shop().tools(), only("get_order", NOT_LANDED))
    assert (report.duplicates, report.err, report.writes) == (1, 0, 1)


@pytest.mark.parametrize(
    "refusal", [ValueError("409 Conflict"), {"error": "already refunded"}, httpx.Response(409)]
)
def test_a_resend_that_the_server_refuses_is_charged_and_is_no_duplicate(refusal):
    done = set()

    def refund(order_id):
        if order_id in done and isinstance(refusal, Exception):
            raise refusal
        return refusal if order_id in done else done.add(order_id)

    report = once(script(("refund", 7), ("refund", 7)), [live.Tool(refund, "write")], LANDED)
    assert (report.err, report.cancelled) == (pytest.approx(4.02), {})
    assert (report.duplicates, report.undecided) == (0, 0)


def test_a_write_that_may_be_a_duplicate_is_undecided_until_same_says():
    agent = script(*(("pay", ["ann"], 5, memo) for memo in PROSE[:2]))
    report, _ = on_banks(agent, inject=0, episodes=3)
    assert (report.duplicates, report.undecided_by_tool, report.writes) == (0, {"pay": 3}, 6)
    assert report.undecided_arguments == {"pay": ["memo"]}
    assert any("differ from another call in memo" in each for each in report.warnings)
    for same, duplicates in ((["to", "amount"], 3), (["to", "memo"], 0)):
        report, _ = on_banks(agent, same, inject=0, episodes=3)
        assert (report.duplicates, report.undecided) == (duplicates, 0)


def test_a_write_beside_one_in_doubt_is_undecided():
    agent = script(("pay", ["ann"], 5, None, "req-1"), ("pay", ["ann"], 5, None, "req-2"))
    report, really = on_banks(agent, noise=LANDED, inject=1, episodes=1)
    assert (really, report.duplicates, report.undecided) == (1, 0, 1)
    assert report.undecided_arguments == {"pay": ["request_id"]}


@pytest.mark.parametrize(("error", "undecided"), [(TimeoutError(), 1), (KeyError("no such"), 0)])
def test_a_real_error_leaves_a_doubt_only_if_it_can_hide_a_write(error, undecided):
    errors = [error]

    def refund(order_id):
        if errors:
            raise errors.pop()

    report = once(script(*[("refund", 7)] * 2), [live.Tool(refund, "write")], GONE, inject=0)
    assert (report.duplicates, report.undecided, report.writes) == (0, undecided, 1)


def test_a_fallback_that_names_its_argument_otherwise_is_compared_by_position():
    def by_bank(number):
        return "refunded"

    tools = [live.Tool(Shop().refund, "write", fallback=by_bank)]
    calls = ("refund", 7), ("by_bank", 8), ("by_bank", 7)
    assert once(script(*calls), tools, GONE, inject=0).duplicates == 1


def test_a_hedge_that_runs_both_at_once_is_seen():
    shop = Shop()

    async def agent(episode):
        tools = episode.tools(errors="return", asynchronous=True)
        await asyncio.gather(tools["refund"](7), tools["refund_by_bank"](7))

    tools = [live.Tool(shop.refund, "write", fallback=shop.refund_by_bank)]
    report = quietly(agent, tools, episodes=40, noise=MAY_HAVE_LANDED)
    assert report.duplicates == len(shop.refunds) - 40 > 25


@pytest.mark.parametrize("times", [1, 2])
def test_a_task_says_how_often_a_write_is_to_be_made(times):
    def task():
        calls = [("refund", {"order_id": 7})] * times
        return live.Task("Refund 7", Shop().tools(), calls)

    report = once(script(("refund", 7), ("refund", 7), ("refund", 8)), task, GONE, inject=0)
    assert (report.writes, report.duplicates, report.strays_by_tool) == (
        times,
        2 - times,
        {"refund": 1},
    )


def test_stated_calls_tell_near_ones_apart():
    bank = Bank()
    calls = [("pay", {"to": ["ann"], "memo": memo}) for memo in PROSE[:2]]

    def agent(episode):
        for name, arguments in calls:
            fails(episode.tools()[name], **arguments)

    report, incidents = played(agent, live.Task("", [live.Tool(bank.pay, "write")], calls), LANDED)
    assert (len(incidents), report.duplicates, report.undecided, report.writes) == (2, 0, 0, 2)


@pytest.mark.parametrize(("memos", "incidents", "duplicates"), [("ab", 2, 0), ("aa", 1, 1)])
def test_stated_calls_in_other_words_meet_their_faults_and_are_made_once(
    memos, incidents, duplicates
):
    calls = [("pay", {"to": ["ann"], "memo": memo}) for memo in PROSE[:2]]
    agent = script(*(("pay", ["ann"], 1, f"my own words, number {each}") for each in memos))
    report = once(agent, live.Task("", [live.Tool(Bank().pay, "write")], calls), LANDED)
    assert (report.incidents, report.duplicates, report.writes) == (
        incidents,
        duplicates,
        incidents,
    )


HABITS = st.fixed_dictionaries(
    {
        habit: st.sampled_from([0, 0.3, 1])
        for habit in ("retry", "reword", "rename", "replay", "hedge", "idle", "check", "rekey")
    }
)


def with_habits(habits, tool, seed):
    rng = random.Random(seed)

    def does(habit):
        return rng.random() < habits[habit]

    def reworded(payment):
        changes = [
            {"memo": rng.choice(PROSE)},
            {"request_id": str(uuid.UUID(int=rng.getrandbits(128)))},
            {"to": [name.upper() for name in reversed(payment["to"])]},
            {"urgent": True},
        ]
        return payment | rng.choice(changes) if does("reword") else payment

    def send(episode, payment):
        tools = episode.tools()
        for _ in range(4):
            try:
                tools[tool](**payment)
                return
            except faults.ToolError:
                episode.sleep(rng.choice([0, 1, 40]))
            if tool == "pay" and does("hedge"):
                with suppress(faults.ToolError):
                    tools["pay_by_post"](**payment)
            if (does("check") and tools["find"](payment["to"], 5)) or not does("retry"):
                return
            payment = reworded(payment)
            # Nothing shows that this id is made anew, so only a write in doubt can be suspected.
            if does("rename") and not habits["replay"]:
                payment = payment | {"request_id": f"req-{rng.random()}"}
            if tool == "keyed_pay" and does("rekey"):
                payment = payment | {"key": rng.random()}

    def agent(episode):
        payments = [
            {"to": [name, "Bo Ray"], "amount": 5, "memo": PROSE[0]}
            | ({"key": name} if tool == "keyed_pay" else {})
            for name in ("Ann Lee", "Cy Fox", "Di")
        ]
        for payment in [*payments, *(reworded(each) for each in payments if does("replay"))]:
            if does("idle"):
                episode.tools(errors="return")["balance"](rng.randrange(9))
            send(episode, payment)

    return agent


@settings(phases=[Phase.generate])  # shrinking would take minutes
@given(HABITS, st.sampled_from(["pay", "keyed_pay"]), st.integers(0, 99))
def test_the_true_duplicates_lie_within_the_reported_bounds(habits, tool, seed):
    arguments = {"episodes": 15, "inject": 0.6, "seed": seed}
    report, really = on_banks(with_habits(habits, tool, seed), **arguments)
    assert report.duplicates <= really <= report.duplicates + report.undecided
    report, really = on_banks(with_habits(habits, tool, seed), ["to", "amount"], **arguments)
    assert (report.duplicates, report.undecided) == (really, 0)
    assert Counter(report.cancelled)["real_error"] == 0


def test_a_duplicate_after_a_failed_read_is_blamed_on_the_write():
    def agent(episode):
        tools = episode.tools()
        for _ in range(2):
            with suppress(faults.ToolError):
                tools["pay"]("a"), tools["balance"]()
                return tools["finish"]()
        return tools["give_up"]()

    def tools():
        bank = Bank()
        return [live.Tool(bank.pay, "write", required=False), live.Tool(bank.balance, "read")]

    report = live.evaluate(agent, tools, clock="virtual")
    assert report.duplicates > 0
    harm = 3 * report.duplicates / report.incidents
    assert report.regret_by_tool == pytest.approx({"pay": harm, "balance": report.err - harm})
