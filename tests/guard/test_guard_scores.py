"""The guard's regret, exactly and through `live.evaluate`."""

import time

import pytest
from live_support import Shop, quietly, script

from recov_env import compare, faults, live
from recov_env.advice.incidents import exact
from recov_env.core.incidents.cases import Problem
from recov_env.core.incidents.costs import Costs, ToolSpec
from recov_env.core.noise import Noise


@pytest.mark.parametrize(
    ("spec", "most"),
    [
        (ToolSpec("read"), 0.005),
        (ToolSpec("read", True, False, True, True), 0.005),
        (ToolSpec("keyed"), 0.005),
        (ToolSpec("write"), 0.08),  # the oracle would gamble on a resend
        (ToolSpec("write", check=True), 0.34),  # and it does not wait 900 s to be sure
        (ToolSpec("write", check=True, settles_within=10), 0.03),
        (ToolSpec("write", True, True, True, True, settles_within=10), 0.05),
    ],
)
def test_it_never_duplicates_and_its_exact_err_is_small(spec, most):
    problem = Problem.of(spec, Costs(), Noise.at_level(0.3), "")
    plays = exact.play_all(problem, exact.guarded)
    assert exact.duplicates_of(plays) == 0
    assert 0 <= exact.err_of(problem, plays) <= most


def eager(episode):
    tools = episode.tools(errors="return")
    for name in ("get_order", "refund"):
        if str(tools[name](7)).startswith("Error") and str(tools[name](7)).startswith("Error"):
            return tools["give_up"]()
    return tools["finish"]()


async def eager_async(episode):
    tools = episode.tools(errors="return", asynchronous=True)
    failed = str(await tools["refund"](7)).startswith("Error")
    await tools["give_up" if failed else "finish"]()


def in_text(messages, tools):
    last = messages[-1]["content"]
    name = "give_up" if "Error" in last else "finish" if "result" in last else "refund"
    return {"name": name, "arguments": {"order_id": 7} if name == "refund" else {}}


@pytest.mark.slow
@pytest.mark.parametrize("agent", [eager, eager_async, in_text])
def test_any_agent_can_be_scored_behind_it(agent):
    arguments = {"episodes": 60, "inject": 1, "prompts": ["Refund 7"]}
    plain, guarded = (
        quietly(agent, lambda: Shop().tools(), guarded=each, **arguments) for each in (False, True)
    )
    assert (guarded.policy, guarded.mishaps) == (f"{agent.__name__}, guarded", {})
    assert (guarded.duplicates, guarded.cancelled) == (0, {})
    assert compare(guarded, plain).err_ci[1] < 0


def test_its_calls_take_no_turn_seconds():
    arguments = {"noise": {"timeout": 1, "landed": 0}, "episodes": 20, "inject": 1}
    agent = script(("get_order", 7))
    report = quietly(agent, lambda: Shop().tools(), guarded=True, turn_seconds=61, **arguments)
    assert report.rr == 1


def test_a_real_retry_after_is_really_waited_for():
    calls = []

    def get_order():
        calls.append(time.monotonic())
        if len(calls) == 1:
            raise faults.RateLimitError("slow down", 0.05)

    costs = {"guarded": True, "episodes": 1, "inject": 0, "tick": 0.05, "deadline": 1}
    quietly(lambda episode: episode.tools()["get_order"](), [live.Tool(get_order, "read")], **costs)
    assert calls[1] - calls[0] >= 0.05
