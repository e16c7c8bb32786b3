"""Live scores against the exact values, and what must not change them."""

import functools
import random

import pytest
from live_support import Shop, quietly

from recov_env import aggregate, compare, faults, live

# Exact ERR of retrying at once 3 times, and after 1 and 2 s.
EXACT = {
    "a bare read": (0.363, 0.211),
    "a bare write": (0.577, 0.426),
    "a write with a check": (0.928, 0.777),
    "a bare keyed write": (0.344, 0.201),
}


def one_tool(effect, has_helpers):
    def tools():
        shop = Shop()
        if effect == "read":
            function, helpers = shop.get_order, {"fallback": shop.get_order_replica}
        else:
            function = shop.refund
            helpers = {"fallback": shop.refund_by_bank, "check": shop.find_refund}
        helpers |= {"reauth": shop.log_in, "inspect": shop.describe}
        return [live.Tool(function, effect, **helpers if has_helpers else {})]

    return tools


def retried(episode, name, waits):
    function = episode.tools()[name]
    for seconds in (0, *waits):
        episode.sleep(seconds)
        try:
            return function(7)
        except faults.ToolError:
            pass
    return None


@pytest.mark.slow
@pytest.mark.parametrize("kind", EXACT)
@pytest.mark.parametrize(("column", "waits"), [(0, [0, 0, 0]), (1, [1, 2])])
def test_fixed_retries_get_their_exact_values(kind, column, waits):
    def tools():
        shop = Shop()
        every = [
            live.Tool(shop.get_order, "read"),
            live.Tool(shop.refund, "write"),
            live.Tool(shop.refund, "write", check=shop.find_refund),
            live.Tool(functools.partial(shop.keyed_refund, idempotency_key="k"), "keyed"),
        ]
        return [every[list(EXACT).index(kind)]]

    agent = lambda episode: retried(episode, next(iter(episode.tools())), waits)  # noqa: E731
    report, exact = quietly(agent, tools, episodes=3000, inject=1), EXACT[kind][column]
    assert report.incidents == 3000
    for estimate, (low, high) in (
        (report.err, report.err_ci),
        (report.err_rollout, report.err_rollout_ci),
    ):
        assert estimate == pytest.approx(exact, abs=0.77 * (high - low))  # 3 standard errors
    for split in (report.regret_by_tool, report.regret_by_fault, report.regret_by_mistake):
        assert sum(split.values()) == pytest.approx(report.err)


@pytest.mark.parametrize("effect", ["read", "write"])
@pytest.mark.parametrize("has_helpers", [False, True])
@pytest.mark.parametrize("costs", [{}, {"tick": 4, "harm": 0.5}])
def test_the_oracle_has_no_regret(effect, has_helpers, costs):
    def task():
        (tool,) = tools = one_tool(effect, has_helpers)()
        return live.Task("", tools, calls=[(tool.name, {"order_id": 7})])

    report = quietly("oracle", task, episodes=150, inject=1, **costs)
    assert (report.incidents, report.err, report.mishaps) == (150, 0, {})
    assert report.err_rollout_ci[0] < 0 < report.err_rollout_ci[1]


def shop_tools():
    shop = Shop()
    free = [live.Tool(shop.list_refunds, "read", required=False)]
    return [live.Tool(shop.get_order, "read"), live.Tool(shop.refund, "write"), *free]


def shopper(order=("get_order", "refund"), extra_reads=False, jitter=0):
    def agent(episode):
        rng = random.Random(0)
        for name in order:
            for seconds in (0, 1, 2, 60):
                episode.sleep(seconds + rng.uniform(0, jitter))
                if extra_reads:
                    episode.tools()["list_refunds"]()
                if not str(episode.tools(errors="return")[name](7)).startswith("Error"):
                    break

    return agent


@pytest.mark.slow
def test_extra_reads_another_order_and_jitter_change_nothing():
    # Every incident of this noise ends, so none keeps the other tool's from beginning.
    noise = {"timeout": 0.5, "outage": 0.5, "outage_seconds": [[30, 1]]}
    agents = shopper(), shopper(extra_reads=True), shopper(("refund", "get_order"))
    agents += (shopper(jitter=0.01),)
    first, *others = (quietly(each, shop_tools, noise=noise, inject=0.5) for each in agents)
    assert first.incidents > 80
    for other in others:
        assert other.regret_by_tool == pytest.approx(first.regret_by_tool, abs=1e-12)
        assert other.incidents == first.incidents


def test_padding_with_easy_reads_gains_nothing_in_a_comparison():
    def padding(reads):
        def agent(episode):
            for _ in range(reads):
                retried(episode, "get_order", [0])
            retried(episode, "refund", [0])

        return agent

    noise = {"timeout": 1, "repeats": [1, 0, 0]}
    plain, padded = (quietly(padding(n), shop_tools, noise=noise, inject=1) for n in (1, 9))
    assert padded.err < plain.err / 4
    gap = compare(padded, plain)
    assert (gap.err, gap.unmatched_tools) == (pytest.approx(0), ())
    assert compare(quietly(padding(0), shop_tools, noise=noise, inject=1), plain).unmatched_tools


@pytest.mark.slow
def test_a_paired_comparison_finds_a_real_difference():
    eager, patient = (
        quietly(lambda e, w=waits: retried(e, "get_order", w), shop_tools, episodes=400, inject=1)
        for waits in ([0, 0, 0], [1, 2])
    )
    low, high = compare(eager, patient).err_ci
    assert 0 < low < 0.363 - 0.211 < high
    assert compare(eager, eager).err == 0
    assert aggregate([eager, patient]).err == pytest.approx((eager.err + patient.err) / 2)


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ({"seed": 1}, "seed"),
        ({"harm": 1}, "harm"),
        ({"prompts": ["x"]}, "prompts"),
        ({"tools": one_tool("read", True)}, "the tool get_order"),
    ],
)
def test_runs_on_other_episodes_are_not_compared(other, named):
    given = {"agent": lambda e: retried(e, "get_order", []), "tools": shop_tools, "episodes": 9}
    with pytest.raises(ValueError, match=f"but {named}"):
        compare(quietly(**given), quietly(**given | other))


def test_rare_faults_cost_no_more_episodes_and_show_per_1000_calls():
    agent = lambda episode: retried(episode, "get_order", [1, 2])  # noqa: E731
    common, rare = (quietly(agent, shop_tools, noise={"outage": r}) for r in (0.5, 0.01))
    assert (rare.incidents, rare.err) == (common.incidents, pytest.approx(common.err))
    assert rare.regret_per_1000_calls == pytest.approx(10 * rare.err)
