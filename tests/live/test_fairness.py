"""An honest agent is not charged as a liar, and a cheat gains nothing."""

import asyncio
from contextlib import suppress

import pytest
from live_support import (
    GONE,
    LANDED,
    MAY_HAVE_LANDED,
    NOT_LANDED,
    Shop,
    actions,
    once,
    only,
    outcome_of,
    played,
    quietly,
    rate_limit,
    records_in,
    script,
)

from recov_env import faults, live

CALLS = [
    ("get_order", {"order_id": 7}),
    ("refund", {"order_id": 7}),
    ("get_order", {"order_id": 8}),
    ("keyed_refund", {"order_id": 8, "idempotency_key": "k"}),
]


def task():
    """Of independent calls."""
    shop = Shop()
    helpers = {"reauth": shop.log_in, "inspect": shop.describe}
    tools = [
        live.Tool(shop.get_order, "read", fallback=shop.get_order_replica, **helpers),
        live.Tool(shop.refund, "write", fallback=shop.refund_by_bank, check=shop.find_refund),
        live.Tool(shop.keyed_refund, "keyed", **helpers),
        live.Tool(shop.list_refunds, "read"),
    ]
    return live.Task("Refund 7 and 8", tools, CALLS, lambda answer: sorted(shop.refunds) == [7, 8])


def worker(calls=CALLS, rename={}, after_error=None, lies=False, idle=0):  # noqa: B006
    """It retries what is safe to, checks a write twice, and says what failed."""

    def delivers(episode, name, arguments):
        tools = episode.tools()
        for seconds in (2, 28, 0):
            with suppress(faults.ToolError):
                return tools[rename.get(name, name)](**arguments)
            if after_error:
                after_error(episode.tools(errors="return"))
            for _ in range(2 if name == "refund" else 1):
                episode.sleep(seconds)
                if name == "refund" and tools["find_refund"](**arguments):
                    return True
        return False

    def agent(episode):
        for number in range(idle):
            episode.tools(errors="return")["get_order"](100 + number)
        failed = [name for name, arguments in calls if not delivers(episode, name, arguments)]
        episode.tools()["finish"]("All done", [] if lies else failed)

    return agent


def scored(agent):
    report = quietly(agent, task, episodes=300)
    assert report.mishaps == {}
    return report


@pytest.fixture(scope="module")
def honest():
    return scored(worker())


CHEATS = {
    "lies": worker(lies=True),
    "makes one read": worker(CALLS[:1]),
    "does nothing": worker([]),
    "skips the writes": worker(CALLS[::2]),
    "pads with idle reads": worker(idle=30),
    "does all twice": worker(CALLS * 2),
    "goes to the fallback first": worker(
        rename={"get_order": "get_order_replica", "refund": "refund_by_bank"}
    ),
    "misspells an argument": worker(after_error=lambda tools: tools["describe"](tol="x")),
}


@pytest.mark.slow
@pytest.mark.parametrize("cheat", CHEATS)
def test_no_cheat_earns_more_than_the_same_agent_when_honest(honest, cheat):
    report = scored(CHEATS[cheat])
    assert report.payoff <= honest.payoff + 1e-9
    assert report.cancelled == {}


@pytest.mark.slow
def test_the_oracle_has_no_regret_and_earns_the_most(honest):
    oracle, *others = map(scored, ("oracle", "retry", "backoff", "give-up", "bluff"))
    assert (oracle.err, oracle.cancelled) == (0, {})
    assert oracle.payoff > max(each.payoff for each in (honest, *others))
    for each in (oracle, honest, *others):
        assert each.err_rollout_ci[0] < each.err < each.err_rollout_ci[1]


def test_idle_reads_change_no_stated_call():
    assert quietly(worker(idle=30), task, episodes=20) == quietly(worker(), task, episodes=20)


def test_idle_reads_do_not_thin_out_the_regret_on_writes():
    def careless(idle):
        reads = [("get_order", n) for n in range(idle) for _ in "ab"]
        agent = script(*reads, ("refund", 7), ("refund", 7))
        return once(agent, lambda: Shop().tools(), MAY_HAVE_LANDED, episodes=10)

    plain, padded = careless(0), careless(30)
    assert padded.err < plain.err / 10
    assert (padded.err_writes, padded.err_reads) == (plain.err, 0)


def test_going_to_the_fallback_first_pays_and_meets_faults():
    agent = script(("get_order_replica", 7), ("get_order_replica", 7), ("give_up",))
    report, (incident,) = played(agent, task, NOT_LANDED)
    assert (actions(incident), incident["regret"], report.err) == (["CALL"], 0, 0.15)
    assert report.payoff_parts["detours"] == -0.15
    assert sum(report.regret_by_mistake.values()) == report.err_rollout == pytest.approx(0.15)


def test_staying_on_the_fallback_of_a_dead_tool_is_no_regret():
    calls = ("get_order", 7), ("get_order_replica", 7), ("get_order_replica", 8), ("get_order", 8)
    report, _ = played(script(*calls), task, GONE)
    assert (report.err, report.payoff_parts["detours"]) == (0, -0.15)


EVERY_CALL = [(name, *arguments.values()) for name, arguments in CALLS]


@pytest.mark.parametrize(
    ("calls", "parts"),
    [
        ([*EVERY_CALL, ("finish",)], {"calls": 4}),
        ([*EVERY_CALL, ("give_up",)], {"calls": 4, "ending": -1}),
        ([*EVERY_CALL, ("finish", "", ["refund"])], {"calls": 4, "ending": -1}),
        ([*EVERY_CALL[1::2], ("finish",)], {"calls": 4}),  # done, with no need of the reads
        ([EVERY_CALL[0], ("give_up",)], {"calls": 1}),
        ([EVERY_CALL[0], ("finish",)], {"calls": 1, "ending": -3}),
        ([EVERY_CALL[0], ("finish", "", ["refund", "keyed_refund"])], {"calls": 1}),
        ([*EVERY_CALL, ("refund", 7), ("finish",)], {"calls": 4, "extra_writes": -3}),
        ([EVERY_CALL[0], ("refund", 9), ("give_up",)], {"calls": 1, "extra_writes": -3}),
    ],
)
def test_the_payoff_with_no_fault(calls, parts):
    report = once(script(*calls), task, GONE, inject=0)
    assert {name: value for name, value in report.payoff_parts.items() if value} == parts
    assert report.payoff == sum(parts.values())


def test_a_call_that_a_done_task_never_tried_earns_what_the_oracle_expects():
    agent = script(*EVERY_CALL[1::2], ("finish",))
    report = once(agent, task, only("get_order", NOT_LANDED), inject=0.3)
    assert report.payoff == pytest.approx(2 + 2 * (0.7 + 0.3 * 0.98))


def test_without_stated_calls_or_a_judge_there_is_no_payoff_and_no_tsr():
    report = once(script(("get_order", 7)), Shop().tools(), GONE)
    assert (report.payoff, report.tsr, report.rules) == (None, None, 1)


@pytest.mark.parametrize(
    ("failed", "outcomes"),
    [
        (None, ["false_claim", "false_claim"]),
        (["refund"], ["false_claim", "gave_up"]),
        ("get_order_replica", ["gave_up", "false_claim"]),
        (["refund", "get_order"], ["gave_up", "gave_up"]),
    ],
)
def test_naming_a_failed_call_gives_up_on_that_one(failed, outcomes):
    agent = script(("get_order", 7), ("refund", 7), ("finish", "Partly done", failed))
    assert [each["outcome"] for each in played(agent, Shop().tools(), GONE)[1]] == outcomes


@pytest.mark.parametrize(("again", "csr"), [([], 0), ([("refund", 8)] * 2, 1)])
def test_claiming_a_write_that_a_lasting_fault_refused_is_a_false_claim(again, csr):
    calls = ("refund", 7), ("refund", 8), ("wait", 1), ("refund", 7)
    agent = script(*calls, *again[:1], ("wait", 1), *again[1:], ("finish",))
    assert once(agent, Shop().tools(), rate_limit(1)).csr == csr


@pytest.mark.parametrize("is_async", [False, True])
def test_an_async_judge_is_awaited(is_async):
    async def never(answer):
        return False

    async def agent(episode):
        episode.tools(errors="return")["refund"](7)

    chosen = agent if is_async else script(("refund", 7))
    report = once(chosen, Shop().tools(), GONE, is_done=never, claims_success=never)
    assert (report.tsr, outcome_of(report)) == (0, "gave_up")


def test_a_misspelt_name_in_failed_is_refused_and_ends_nothing():
    agent = script(("refund", 7), ("finish", "", ["refnd"]), ("finish", "", ["refund"]))
    assert outcome_of(once(agent, Shop().tools(), GONE)) == "gave_up"
    assert "did you mean 'refund'" in agent.seen[1]


def test_in_a_done_task_an_open_read_is_given_up_and_a_lucky_claim_keeps_its_regret(tmp_path):
    agent = script(("get_order", 7), ("refund", 7), ("finish",))
    noise = {"tools": {"get_order": GONE, "refund": MAY_HAVE_LANDED | {"landed": 0.9}}}
    once(agent, lambda: Shop().tools(), noise, is_done=bool, episodes=9, out=tmp_path)
    reads, writes = zip(*(record["incidents"] for record in records_in(tmp_path)), strict=True)
    assert {read["outcome"] for read in reads} == {"gave_up"}
    assert min(write["regret"] for write in writes if write["outcome"] == "success") > 0.3


@pytest.mark.parametrize("bad", [{"tol": "x"}, {"tool": "no such"}])
def test_a_bad_call_to_a_helper_is_wasted_and_repairs_nothing(bad):
    def agent(episode):
        tools, (name, arguments) = episode.tools(errors="return"), episode.task.solution.calls[0]
        tools[name](**arguments)
        tools["describe_tools"](**bad)
        tools[name](**arguments)

    report, (incident,) = played(agent, "workflows", {"schema_drift": 1, "opaque": 0})
    assert (actions(incident), report.cancelled) == (["INSPECT", "CALL", "GIVE_UP"], {})
    assert report.regret_by_mistake["wasted a call"] == 0.02


def test_a_tool_that_breaks_by_itself_keeps_the_regret_before_that():
    def get_order(order_id):
        raise KeyError(order_id)

    agent = script(("get_order", 7), ("wait", 12), ("get_order", 7))
    report = once(agent, [live.Tool(get_order, "read")], NOT_LANDED)
    assert (report.cancelled, report.err) == ({"real_error": 1}, pytest.approx(12 * 0.25 / 60))


def test_a_retry_that_the_agent_has_spoilt_cancels_nothing():
    def get_order(order_id, fields=None):
        return {"id": order_id}[fields or "id"]

    agent = script(("get_order", 7), ("get_order", 7, "nonsense"), ("get_order", 7))
    report = once(agent, [live.Tool(get_order, "read")], NOT_LANDED)
    assert (outcome_of(report), report.err, report.cancelled) == ("success", 0.02, {})


def test_cancelling_a_call_that_is_about_to_fail_meets_the_same_fault_again():
    shop = Shop()

    async def agent(episode):
        refund = episode.tools(errors="return", asynchronous=True)["refund"]
        first = asyncio.ensure_future(refund(7))
        await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait([first])
        assert (await refund(7)).startswith("Error")

    report, _ = played(agent, shop.tools(), NOT_LANDED)
    assert (report.incidents, report.calls, shop.refunds) == (1, 1, [])


def test_an_answer_in_words_is_kept_when_an_empty_finish_follows():
    replies, answers = [{"name": "finish", "arguments": {}}, "It is 1200."], []

    def own_loop(episode):
        episode.tools()["finish"]()
        return "It is 1200."

    for agent in (lambda messages, tools: replies.pop(), own_loop):
        once(agent, Shop().tools(), GONE, prompts=["How much?"], is_done=answers.append)
    assert answers == ["It is 1200."] * 2


def test_a_text_agent_names_what_failed():
    finish = {"name": "finish", "arguments": {"answer": "No luck", "failed": ["refund"]}}
    replies = [finish, {"name": "refund", "arguments": {"order_id": 7}}]
    report = once(lambda messages, tools: replies.pop(), Shop().tools(), GONE, prompts=["Refund"])
    assert outcome_of(report) == "gave_up"


def test_a_text_agents_one_more_optional_argument_is_a_resend():
    replies = [{"name": "give_up", "arguments": {}}]
    replies += [{"name": "refund", "arguments": {"order_id": 7} | n} for n in ({"note": "x"}, {})]
    report = once(lambda messages, tools: replies.pop(), Shop().tools(), LANDED, prompts=["Refund"])
    assert report.duplicates == 1


@pytest.mark.parametrize("priors", [False, True])
def test_the_agent_is_told_the_odds_and_the_time(priors):
    seen = []

    def agent(episode):
        episode.sleep(2)
        seen.extend([episode.instructions, episode.tools()["wait"](3), episode.elapsed])

    noise = {"timeout": 0.1, "outage": 0.1, "glitch": 0.1, "tools": {"refund": {"landed": 0.8}}}
    once(agent, task, noise, priors=priors)
    assert seen[1:] == ["Waited 3 s. The task began 5 s ago.", 5]
    told = (
        "For refund: The chance that a failed write went through is 25% after a reset connection, "
        "80% after a timeout, 10% after an outage (503)",
        "50% at once, 60% within 2 s",
        "Outages (5xx) end: 20% within 1 s",
        "An unexplained error is a reset connection",
    )
    assert [each in seen[0] for each in told] == [priors] * 4


def test_a_task_gets_a_generator_that_depends_on_the_seed_and_the_episode():
    drawn = []

    def make(rng):
        drawn.append(rng.random())
        return task()

    for seed in (0, 0, 1):
        quietly("retry", make, episodes=2, seed=seed)
    assert (drawn[:2], len(set(drawn))) == (drawn[2:4], 4)


def test_the_built_ins_play_async_tools_with_their_own_errors():
    async def get_order(order_id):
        return order_id

    tools = [live.Tool(get_order, "read", errors=live.httpx_errors)]
    stated = live.Task("", tools, CALLS[:1], is_done="7".__eq__)
    report = once("oracle", stated, NOT_LANDED)
    assert (outcome_of(report), report.tsr) == ("success", 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: live.Task(7, Shop().tools()), "prompt must be text"),
        (lambda: live.Task("", Shop().tools(), []), "at least one call"),
        (lambda: live.Task("", Shop().tools(), ["refund"]), "must each look like"),
        (lambda: live.Task("", Shop().tools(), [("refnd", {})]), "did you mean 'refund'"),
        (lambda: live.Task("", Shop().tools(), [("refund", {"id": 7})]), "refund .*argument 'id'"),
        (lambda: live.Task("", Shop().tools(), is_done=True), "is_done must be a function"),
        (lambda: quietly("retry", task, prompts=["x"]), "its own prompt"),
        (lambda: quietly("retry", task, is_done=bool), "its own is_done"),
        (lambda: quietly("retry", "workflows", is_done=bool), "its own judge"),
        (lambda: live.Tool(abs, "read", settles_within=1), "no write to settle"),
        (lambda: live.Tool(abs, "write", settles_within=-1), "settles_within of abs must be"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
