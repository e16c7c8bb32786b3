"""The guard's regret, exactly and through `live.evaluate`."""

import time

import pytest
from guard_regret import TOOLS, exact_err
from live_support import Shop, quietly

from recov_env import compare, faults, live


@pytest.mark.parametrize("name", TOOLS)
def test_its_exact_err_is_small(name):
    assert 0 <= exact_err(TOOLS[name]) <= 0.01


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
    assert (guarded.outcomes["duplicate_write"], guarded.cancelled) == (0, {})
    assert guarded.err < 0.05
    assert compare(guarded, plain).err_ci[1] < 0


def test_its_calls_take_no_turn_seconds():
    arguments = {"noise": {"timeout": 1, "landed": 0}, "episodes": 20, "inject": 1}
    report = quietly(
        eager_async, lambda: Shop().tools(), guarded=True, turn_seconds=61, **arguments
    )
    assert report.rr == 1


def test_a_real_retry_after_is_really_waited_for():
    calls = []

    def get_order():
        calls.append(time.monotonic())
        if len(calls) == 1:
            raise faults.RateLimitError("slow down", 0.05)

    terms = {"guarded": True, "episodes": 1, "inject": 0, "tick": 0.05, "deadline": 1}
    quietly(lambda episode: episode.tools()["get_order"](), [live.Tool(get_order, "read")], **terms)
    assert calls[1] - calls[0] >= 0.05
