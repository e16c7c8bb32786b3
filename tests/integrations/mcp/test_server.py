"""A real MCP client, with `recov mcp` in another process."""

import json
import sys

import anyio
import pytest
from adapter_support import EPISODES, assert_same, scripted, served, stepped
from mcp import Client, StdioServerParameters

from recov_env.evaluation.run_store import read_run

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:small sample")]


def connected(out, *options):
    arguments = ["-m", "recov_env", "mcp", "--inject", "0.5", "--out", *map(str, (out, *options))]
    return Client(StdioServerParameters(command=sys.executable, args=arguments))


async def text_of(client, name, arguments=None):
    return (await client.call_tool(name, arguments or {})).content[0].text


def records_in(folder):
    with read_run(folder) as (_, run):
        return list(run.records("episodes/0").values())


def test_a_model_behind_a_server_scores_as_through_step_and_can_resume(tmp_path, recov):
    from openai import OpenAI

    # MCP carries one call at a time, as an object, and no words.
    model = scripted(quirks=("none", "unknown_tool", "misfit"), endings=("finish", "give_up"))
    heard, listings = [], []

    async def play(llm, episodes):
        async with connected(tmp_path / "run", "--episodes", EPISODES) as client:
            for _ in range(episodes):
                opening = json.loads(await text_of(client, "start_episode"))
                roles = {"system": opening["instructions"], "user": opening["prompt"]}
                messages = [{"role": role, "content": text} for role, text in roles.items()]
                while not messages[-1]["content"].startswith("The task has ended"):
                    asked = {"model": "m", "messages": messages, "tools": opening["tools"]}
                    reply = llm.chat.completions.create(**asked).choices[0].message
                    (call,) = reply.tool_calls
                    given = {"name": call.function.name}
                    given["arguments"] = json.loads(call.function.arguments)
                    heard.append(await text_of(client, "call_tool", given))
                    answer = {"role": "tool", "tool_call_id": call.id, "content": heard[-1]}
                    messages += [reply.to_dict(), answer]
                listings.append((await client.list_tools()).tools)

    with served(model) as url, OpenAI(base_url=url, api_key="none") as llm:
        anyio.run(play, llm, 5)
        assert heard[-1].endswith(f"{EPISODES - 5} left.")
        anyio.run(play, llm, EPISODES - 5)
    records = records_in(tmp_path / "run")
    returns = [sum(each["payoff"].values()) for each in records]
    regrets = [sum(incident["regret"] for incident in each["incidents"]) for each in records]
    assert_same(returns, regrets, stepped(model))
    assert all(each == listings[0] for each in listings)
    assert "ERR is" in heard[-1]
    assert not any("regret" in text.lower() or "ERR " in text for text in heard[:-1])
    assert recov("report", tmp_path / "run", "--out", tmp_path / "report.html")[0] == 0


def test_hanging_up_does_not_erase_an_episode(tmp_path):
    prompts = []

    async def peek():
        async with connected(tmp_path) as client:
            assert (await client.call_tool("call_tool", {"name": "wait"})).is_error
            prompts.append(json.loads(await text_of(client, "start_episode"))["prompt"])
            assert (await client.call_tool("start_episode", {})).is_error
            assert (await client.call_tool("call_tool", {"name": "nothing"})).is_error

    anyio.run(peek)
    anyio.run(peek)
    assert prompts[0] != prompts[1]
    assert [(each["success"], each["mishap"]) for each in records_in(tmp_path)] == [
        (False, "was cut off")
    ] * 2


def test_a_suite_of_plans_is_refused(recov, tmp_path):
    status, _, notes = recov("mcp", "--tools", "controlled", "--out", tmp_path)
    assert status == 2
    assert "no real tools" in notes
