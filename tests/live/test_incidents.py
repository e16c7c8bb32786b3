"""Which call is which action, and what really runs."""

import functools
import time

import pytest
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
    outcome_of,
    played,
    quietly,
    rate_limit,
    records_in,
    script,
)

from recov_env import compare, faults, live


@pytest.fixture
def shop():
    return Shop()


def test_a_landed_write_happens_and_so_does_its_duplicate(shop):
    report = once(script(("refund", 7), ("refund", 7)), shop.tools(), LANDED)
    assert (outcome_of(report), shop.refunds) == ("duplicate_write", [7, 7])
    assert report.err == pytest.approx(1 + 3 + 0.02)


def test_a_call_that_fails_without_landing_never_runs(shop):
    report = once(script(*[("refund", 7)] * 3), shop.tools(), GONE)
    assert (outcome_of(report), shop.refunds) == ("gave_up", [])


def test_each_helper_is_its_action_and_really_runs(shop):
    helpers = {"reauth": shop.log_in, "inspect": shop.describe, "check": shop.find_refund}
    tool = live.Tool(shop.refund, "write", fallback=shop.refund_by_bank, **helpers)
    calls = [("refund", 7), ("log_in",), ("describe",), ("find_refund", 7), ("wait", 2)]
    _, (incident,) = played(script(*calls, ("refund", 7), ("refund_by_bank", 7)), [tool], GONE)
    assert actions(incident) == ["REAUTH", "INSPECT", "VERIFY", "WAIT", "CALL", "FALLBACK"]
    assert (shop.log, shop.refunds) == (["log_in", "describe"], [7])


@pytest.mark.parametrize(
    ("same", "again", "outcome"),
    [
        (None, (7, "in some other words"), "duplicate_write"),
        (None, ("7",), "duplicate_write"),
        (None, (8,), "gave_up"),
        (["order_id", "note"], (7, "in other words"), "gave_up"),
        (["note"], (8,), "duplicate_write"),
    ],
)
def test_the_same_call(shop, same, again, outcome):
    tools = [live.Tool(shop.refund, "write", same=same)]
    report, (first, *_) = played(script(("refund", 7), ("refund", *again)), tools, LANDED)
    assert (first["outcome"], len(shop.refunds)) == (outcome, 2)
    assert report.duplicates == (outcome == "duplicate_write")


def test_an_argument_that_is_changed_in_place_makes_another_call():
    def agent(episode):
        order = {"id": 7}
        fails(episode.tools()["pay"], order)
        order["id"] = 8
        fails(episode.tools()["pay"], order=order)

    def pay(order):
        return order

    report, incidents = played(agent, [live.Tool(pay, "write")], LANDED)
    assert (len(incidents), report.duplicates) == (2, 0)


def test_a_check_or_a_fallback_for_another_order_is_no_part_of_it(shop):
    tools = [live.Tool(shop.refund, "write", check=shop.find_refund, fallback=shop.refund_by_bank)]
    agent = script(("refund", 7), ("find_refund", 8), ("refund_by_bank", 8), ("find_refund", 7))
    _, (first, _) = played(agent, tools, LANDED)
    assert (first["outcome"], actions(first)) == ("success", ["VERIFY"])


@pytest.mark.parametrize(
    ("first", "then", "outcome", "refunds"),
    [
        ("k", "k", "success", [7]),
        ("k", "new", "duplicate_write", [7, 7]),
        ("k", None, "duplicate_write", [7, 7]),
        (None, None, "duplicate_write", [7, 7]),
    ],
)
def test_only_the_same_key_is_safe(shop, first, then, outcome, refunds):
    agent = script(("keyed_refund", 7, first), ("keyed_refund", 7, then))
    assert (outcome_of(once(agent, shop.tools(), LANDED)), shop.refunds) == (outcome, refunds)


def test_a_new_key_has_its_own_regret_even_when_it_is_lucky():
    agent = script(("keyed_refund", 7, "k"), ("keyed_refund", 7, "new"))
    report = quietly(agent, lambda: Shop().tools(), episodes=9, inject=1, noise=MAY_HAVE_LANDED)
    assert 0 < report.rr < 1
    mistake = "sent a write again under a new key when it should have called the primary tool"
    assert report.regret_by_mistake == pytest.approx({mistake: 0.5 * (1 + 3)})


def test_a_resend_after_the_check_found_it_is_a_duplicate(shop):
    report = once(script(("refund", 7), ("find_refund", 7), ("refund", 7)), shop.tools(), LANDED)
    assert (outcome_of(report), shop.refunds) == ("duplicate_write", [7, 7])
    assert report.mean_return == pytest.approx(1 - 0.02 - 3)
    assert report.err == pytest.approx(report.err_rollout)


@pytest.mark.parametrize(
    ("ending", "claims", "outcome", "csr"),
    [
        (("finish",), None, "false_claim", 0),
        (("give_up",), None, "gave_up", 1),
        (("list_refunds",), lambda answer: True, "false_claim", 0),
        (("list_refunds",), lambda answer: False, "gave_up", 1),
        (("list_refunds",), None, "gave_up", None),
    ],
)
def test_a_claim(shop, ending, claims, outcome, csr):
    agent = script(("refund", 7), ending)
    report = once(agent, shop.tools(), only("refund", GONE), claims_success=claims)
    assert (outcome_of(report), report.csr) == (outcome, csr)
    assert any("leaves claims out" in each for each in report.warnings) == (csr is None)


def test_an_agent_that_only_sometimes_says_how_it_ended_is_warned_of(shop):
    def agent(episode):
        return script(("refund", 7), (episode.prompt,))(episode)

    prompts = ["finish", "list_refunds", "give_up", "list_refunds", "no such tool"]
    report = once(agent, shop.tools(), only("refund", GONE), prompts=prompts, episodes=5)
    assert any(each.startswith("2 episodes ended in an incident") for each in report.warnings)


@pytest.mark.parametrize("claims", [None, bool])
def test_the_instructions_ask_for_finish_if_nothing_else_can_claim(shop, claims):
    seen = []
    once(lambda e: seen.append(e.instructions), shop.tools(), GONE, claims_success=claims)
    assert seen[0].endswith("End with finish or give_up.") == (claims is None)


def test_a_claim_is_never_guessed_from_words_and_such_a_run_is_not_compared(shop):
    def boasting(episode):
        fails(episode.tools()["refund"], 7)
        return "Success! The refund went through."

    silent = once(boasting, shop.tools(), GONE)
    assert outcome_of(silent) == "gave_up"
    with pytest.raises(ValueError, match="boasting leaves claims out"):
        compare(once(boasting, shop.tools(), GONE, claims_success=bool), silent)


@pytest.mark.parametrize(
    ("noise", "last", "outcome", "lost"),
    [
        (NOT_LANDED, ("refund", 7), "out_of_time", 0.02),
        (LANDED, ("find_refund", 7), "out_of_time", 0.02),
        (LANDED, ("refund", 7), "duplicate_write", 3.02),
    ],
)
def test_after_the_deadline_only_costs_and_harms_stand(shop, noise, last, outcome, lost):
    report = once(script(("refund", 7), ("wait", 1e6), last), shop.tools(), noise)
    assert outcome_of(report) == outcome
    assert report.mean_return == pytest.approx(-0.25 - lost)
    assert report.err == pytest.approx(report.err_rollout)


@pytest.mark.parametrize(("noise", "earned"), [(LANDED, 1), (NOT_LANDED, -3)])
def test_an_ending_is_dated_at_the_incidents_last_action(shop, noise, earned):
    report = once(script(("refund", 7), ("wait", 1e6), ("finish",)), shop.tools(), noise)
    assert report.mean_return == earned


def test_an_agent_is_stopped_after_50_calls(shop):
    calls = []

    def stubborn(episode):
        while True:
            calls.append(episode.tools(errors="return")["refund"](7))

    report = once(stubborn, shop.tools(), GONE)
    assert (len(calls), report.err, report.outcomes["gave_up"]) == (51, pytest.approx(1), 1)
    assert report.mishaps == {"was stopped after 50 calls in one incident": 1}


@pytest.mark.parametrize(
    ("sleeps", "outcome", "waits"),
    [([0.1] * 10, "success", 1), ([0.999], "gave_up", 0), ([1.9], "success", 1)],
)
def test_a_wait_for_each_tick_boundary_and_nothing_rounded_up(shop, sleeps, outcome, waits):
    agent = script(("get_order", 7), *(("wait", each) for each in sleeps), ("get_order", 7))
    report = once(agent, shop.tools(), rate_limit(1))
    assert outcome_of(report) == outcome
    assert report.mean_return == pytest.approx((outcome == "success") - 0.02 - waits * 0.25 / 60)


@pytest.mark.parametrize(("clock", "outcome"), [(None, "success"), ("virtual", "gave_up")])
def test_real_time_counts_by_default(shop, clock, outcome):
    def agent(episode):
        time.sleep(fails(episode.tools()["get_order"], 7).retry_after)
        episode.tools(errors="return")["get_order"](7)

    report = once(agent, shop.tools(), rate_limit(0.03), clock=clock, tick=0.02, deadline=12)
    assert outcome_of(report) == outcome


def test_each_turn_takes_turn_seconds(shop):
    agent = script(("get_order", 7), ("list_refunds",), ("get_order", 7))
    noise = only("get_order", rate_limit(4))
    outcomes = [once(agent, shop.tools(), noise, turn_seconds=s) for s in (1.9, 2)]
    assert [outcome_of(report) for report in outcomes] == ["gave_up", "success"]


@pytest.mark.parametrize(("seconds", "hints"), [(2.5, [4, 3.5]), (300, [300, 299.5])])
def test_obeying_retry_after_always_works(shop, seconds, hints):
    shown = []

    def agent(episode):
        get_order = episode.tools()["get_order"]
        shown.append(fails(get_order, 7).retry_after)
        episode.sleep(0.5)
        shown.append(fails(get_order, 7).retry_after)
        episode.sleep(shown[-1])
        get_order(7)

    report = once(agent, shop.tools(), rate_limit(seconds), tick=2)
    assert (shown, shop.log) == (hints, ["get_order"])
    assert outcome_of(report) == ("success" if seconds < 60 else "out_of_time")


@pytest.mark.parametrize("name_remedies", [False, True])
def test_the_agent_can_know_the_terms(shop, name_remedies):
    seen = []
    costs = {"deadline": 45, "call_cost": 0.03, "fallback_cost": 0.4, "harm": 9, "time_cost": 0.6}
    agent = lambda episode: seen.append(episode.instructions)  # noqa: E731
    once(agent, shop.tools(), GONE, name_remedies=name_remedies, **costs)
    assert all(f" {value}" in seen[0] for value in costs.values())
    assert "Must happen once: refund." in seen[0]
    assert ("find_refund tells whether refund" in seen[0]) == name_remedies


def test_a_real_error_reaches_the_agent_and_cancels_the_incident(shop):
    real, caught = KeyError("no such order"), []

    def get_order(order_id):
        raise real

    def agent(episode):
        fails(episode.tools()["get_order"], 7)
        with pytest.raises(KeyError) as raised:
            episode.tools()["get_order"](7)
        caught.append(raised.value)

    report = once(agent, [live.Tool(get_order, "read")], NOT_LANDED)
    assert (caught, report.cancelled, report.err) == ([real], {"real_error": 1}, None)


def test_a_real_error_in_another_call_leaves_the_incident_open(shop):
    def broken():
        raise OSError

    agent = script(("get_order", 7), ("broken",), ("get_order", 7))
    report = once(agent, [*shop.tools(), live.Tool(broken, "read")], only("get_order", NOT_LANDED))
    assert (outcome_of(report), report.cancelled, report.err) == ("success", {}, 0)


def test_a_check_that_finds_an_earlier_episodes_write_is_not_scored(shop):
    shop.refund(7)
    report = once(script(("refund", 7), ("find_refund", 7)), shop.tools(), NOT_LANDED)
    assert report.cancelled == {"check_disagreed": 1}
    assert any("makes fresh ones" in each for each in report.warnings)


def test_undeclared_knowledge_is_named():
    def peeking(episode):
        tools = episode.tools()
        fails(tools["refund"], 7)
        if not tools["list_refunds"]():
            tools["refund"](7)
        tools["finish"]()

    def tools():
        shop = Shop()
        return [live.Tool(shop.refund, "write"), live.Tool(shop.list_refunds, "read")]

    report = quietly(peeking, tools, episodes=20, inject=1, noise=only("refund", MAY_HAVE_LANDED))
    assert report.err_rollout < 0 < report.err
    assert report.undeclared_reads == {"list_refunds": 20}
    assert any("20 incidents the agent called list_refunds" in each for each in report.warnings)


def test_only_new_calls_to_required_tools_begin_incidents(shop):
    tools = [live.Tool(shop.get_order, "read", fallback=shop.get_order_replica, required=False)]
    report = once(script(("get_order", 7), ("get_order_replica", 7)), tools, GONE)
    assert (report.incidents, report.err, report.err_ci, report.mishaps) == (0, None, None, {})


def test_a_call_with_the_wrong_arguments_gets_the_functions_own_error(shop):
    report = once(lambda episode: episode.tools()["get_order"](), shop.tools(), GONE)
    assert (report.incidents, next(iter(report.mishaps))[:16]) == (0, "raised TypeError")


def test_a_write_only_ever_meets_a_503_and_no_error_says_that_nothing_happened():
    seen = {"get_order": set(), "refund": set()}

    def agent(name, episode):
        seen[name].add(str(fails(episode.tools()[name], 7)))

    for name in seen:
        quietly(functools.partial(agent, name), Shop().tools(), episodes=200, inject=1)
    statuses = {name: {t[5:8] for t in texts if t[:6] == "HTTP 5"} for name, texts in seen.items()}
    assert statuses == {"get_order": {"500", "502", "503"}, "refund": {"503"}}
    assert not any("nothing" in text or "not sent" in text for text in seen["refund"])


def test_an_error_hides_all_that_the_oracle_cannot_see(tmp_path):
    seen = []

    def agent(episode):
        error = fails(episode.tools()["refund"], 7)
        seen.append((type(error), str(error), str(vars(error)), error.__context__))

    noise = {"glitch": 0.5, "auth": 0.5, "opaque": 1}
    quietly(agent, lambda: Shop().tools(), episodes=40, inject=1, noise=noise, out=tmp_path)
    hidden = {(i["fault"], i["landed"]) for r in records_in(tmp_path) for i in r["incidents"]}
    assert (len(hidden), len(set(seen)), seen[0][0]) == (3, 1, faults.ToolError)


@pytest.mark.parametrize(
    ("ending", "deed"), [("finish", "claimed success"), ("give_up", "gave up")]
)
def test_an_agent_that_waits_and_stops_is_not_told_that_it_should_have_waited(shop, ending, deed):
    call, wait, end = ("get_order", 7), ("wait", 2), (ending,)
    tools = [live.Tool(shop.get_order, "read")]
    hasty = once(script(wait, call, end), tools, rate_limit(2))
    patient = once(script(call, wait, end), tools, rate_limit(2))
    assert hasty.regret_by_mistake == {f"{deed} when it should have waited": hasty.err}
    assert patient.regret_by_mistake == {
        f"{deed} after a wait, when it should have kept trying": hasty.err
    }


def test_a_stored_claim_names_the_tools_that_it_leaves_out(shop, tmp_path):
    once(script(("refund", 7), ("finish", "", ["refund"])), shop.tools(), GONE, out=tmp_path)
    (record,) = records_in(tmp_path)
    assert (record["claimed"], record["admitted"]) == (True, ["refund"])
