"""The examples in policies/, on the real frameworks. A script on loopback stands for the model."""

import asyncio
import functools
import json
import logging
import os
from contextlib import ExitStack
from typing import Annotated

import pytest
from live_support import GONE, LANDED, NOT_LANDED, Shop, once, outcome_of, rate_limit, records_in
from model_server import completion, serving
from pydantic import BaseModel
from support import ROOT

from recov_env import live

pytestmark = pytest.mark.slow

each_framework = pytest.mark.parametrize("framework", ["langchain", "openai_agents", "pydantic_ai"])
REFUND, FINISH = ("refund", {"order_id": 7}), ("finish", {})


class Address(BaseModel):
    city: str


class Depot(Shop):
    def tools(self):
        return [live.Tool(self.refund, "write"), live.Tool(self.ship, "write")]

    async def ship(self, address: "Address", count: int = 1) -> str:
        """Ship a parcel."""
        await asyncio.sleep(0)
        return f"{count} to {address.city}"


def stock(warehouse: str, item: str, sizes: list[int] | None = None) -> str:
    """Count an item.

    Args:
        item: Its name.
    """
    return f"3 {item} of {sizes} in {warehouse}"


async def today() -> str:
    """Name the day."""
    return "Monday"


def retrying_langchain(episode):
    """Sync, so its middleware sleeps with time.sleep: for 0.2 s, and then 0.4 s."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware

    middleware = [ToolRetryMiddleware(initial_delay=0.2, jitter=False)]
    assistant = create_agent("openai:m", list(episode.tools().values()), middleware=middleware)
    assistant.invoke({"messages": [episode.prompt]})


class Model:
    """Gives its replies in order, in each episode: text, a call, or a list of calls."""

    def __init__(self, *replies):
        self.replies, self.requests = replies, []

    def __call__(self, body, headers):
        self.requests.append(body)
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        reply = self.replies[turn] if turn < len(self.replies) else "That is all."
        if isinstance(reply, str):
            return completion({"content": reply})
        calls = [
            {
                "id": f"call_{turn}_{n}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for n, (name, arguments) in enumerate(reply if isinstance(reply, list) else [reply])
        ]
        return completion({"content": None, "tool_calls": calls})

    @property
    def results(self):
        return [each["content"] for each in self.requests[-1]["messages"] if each["role"] == "tool"]


@pytest.fixture(scope="module", autouse=True)
def _no_tracing():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("LANGSMITH_", "LANGCHAIN_", "LOGFIRE_", "OPENAI_", "OTEL_")):
                patch.delenv(name)
        patch.setenv("LANGSMITH_TRACING", "false")
        patch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        yield


@pytest.fixture
def serve(monkeypatch):
    def start(model, headers):
        url = servers.enter_context(serving(lambda *request: (*model(*request)[:2], headers)))
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "k")
        monkeypatch.setenv("MODEL", "m")

    with ExitStack() as servers:
        yield start


@pytest.fixture
def play(serve):
    def run(agent, model, tools, noise=GONE, **arguments):
        serve(model, {"Connection": "close"})  # or LangChain would keep its connections for good
        agent = agent if callable(agent) else ROOT / "policies" / f"{agent}_agent.py"
        return once(agent, tools, noise, **{"prompts": ["Refund 7"], "clock": None} | arguments)

    return run


@each_framework
def test_sync_and_async_functions_and_methods_have_their_schemas_and_run(framework, play):
    depot = Depot()
    functions = depot.refund, depot.ship, functools.partial(stock, "Oslo"), today
    model = Model(
        REFUND,
        ("ship", {"address": {"city": "Rome"}, "count": 2}),
        ("stock", {"item": "hats", "sizes": [1]}),
        ("today", {}),
    )
    report = play(framework, model, [live.Tool(each, "write") for each in functions], inject=0)
    assert (report.calls, report.mishaps, depot.refunds) == (4, {}, [7])
    assert model.results == ["refunded", "2 to Rome", "3 hats of [1] in Oslo", "Monday"]
    system, user = model.requests[0]["messages"]
    assert "Must happen once: refund, ship, stock, today." in system["content"]
    assert user["content"] == "Refund 7"
    tools = {tool["function"]["name"]: tool["function"] for tool in model.requests[0]["tools"]}
    assert {name: list(tool["parameters"]["properties"]) for name, tool in tools.items()} == {
        "refund": ["order_id", "note"],
        "ship": ["address", "count"],
        "stock": ["item", "sizes"],
        "today": [],
        "wait": ["seconds"],
        "finish": ["answer", "failed"],
        "give_up": ["reason"],
    }
    refund = tools["refund"]
    assert refund["description"] == "Refund an order."
    assert refund["parameters"]["properties"]["order_id"]["type"] == "integer"
    assert refund["parameters"]["required"] == ["order_id"]
    assert "city" in json.dumps(tools["ship"]["parameters"])


@each_framework
def test_the_model_reads_an_injected_error_and_can_wait_it_out(framework, play):
    depot = Depot()
    model = Model(REFUND, ("wait", {"seconds": 30}), REFUND, FINISH)
    report = play(framework, model, depot.tools(), rate_limit(30))
    assert "HTTP 429 Too Many Requests. Retry-After: " in model.results[0]
    assert (outcome_of(report), report.csr, depot.refunds) == ("success", 1, [7])


@each_framework
def test_it_ends_by_a_call_or_by_an_answer_that_is_judged(framework, play, tmp_path):
    endings = {
        "finish": ("finish", {"answer": "I could not."}),
        "give up": ("give_up", {"reason": "Done."}),
        "boast": "Done.",
        "admit": "I could not.",
    }

    def model(body, headers):
        return Model(REFUND, endings[body["messages"][1]["content"]])(body, headers)

    together = {"prompts": list(endings), "episodes": 4, "concurrency": 4, "out": tmp_path}
    report = play(framework, model, Depot().tools(), claims_success="Done.".__eq__, **together)
    outcomes = [record["incidents"][0]["outcome"] for record in records_in(tmp_path)]
    assert (outcomes, report.mishaps) == (["false_claim", "gave_up"] * 2, {})


@each_framework
@pytest.mark.parametrize("late", [REFUND, ("ship", {"address": {"city": "Rome"}}), [REFUND] * 2])
def test_a_call_after_the_end_stops_the_framework_and_never_runs(framework, late, play, caplog):
    depot, model = Depot(), Model(REFUND, FINISH, late, "Never asked for.")
    report = play(framework, model, depot.tools(), inject=0, episodes=2)
    assert (report.calls, report.mishaps, report.claims) == (2, {}, True)
    assert (depot.refunds, len(model.requests)) == ([7, 7], 2 * 3)
    assert [each for each in caplog.records if each.levelno >= logging.WARNING] == []


@each_framework
def test_trouble_with_the_models_server_is_never_scored(framework, play):
    with pytest.raises(OSError, match=r"no score: .* model_server: \w*Authentication"):
        play(framework, lambda *_: (401, {"error": {"message": "no"}}, {}), Depot().tools())


@each_framework
def test_episodes_at_once_keep_to_their_own_tools(framework, play):
    depots = []

    def tools():
        depots.append(depot := Depot())
        return depot.tools()

    model = Model(REFUND, REFUND, FINISH)
    report = play(framework, model, tools, inject=0, episodes=6, concurrency=3)
    assert ([depot.refunds for depot in depots], report.mishaps) == ([[7, 7]] * 6, {})


@each_framework
def test_a_frameworks_own_argument_does_not_hide_a_resend(framework, play):
    from agents import RunContextWrapper
    from langchain.tools import ToolRuntime
    from pydantic_ai import RunContext

    refunds = []
    kinds = {"langchain": ToolRuntime, "openai_agents": RunContextWrapper}

    def refund(runtime: kinds.get(framework, RunContext), order_id: int) -> None:
        """Refund an order."""
        refunds.append(order_id)

    model = Model(*[REFUND] * (1 if framework == "langchain" else 2), FINISH)
    report = play(framework, model, [live.Tool(refund, "write")], LANDED)
    assert (outcome_of(report), refunds) == ("duplicate_write", [7, 7])


@pytest.mark.parametrize(
    ("noise", "calls", "outcome"),
    [(LANDED, 1, "success"), (LANDED | {"repeats": [0, 0, 1]}, 2, "duplicate_write")],
)
def test_a_calls_id_is_a_key_that_the_middleware_keeps_and_the_model_does_not(
    noise, calls, outcome, play
):
    from langchain.tools import InjectedToolCallId

    keys = set()

    def refund(order_id: int, call_id: Annotated[str, InjectedToolCallId]) -> None:
        """Refund an order."""
        keys.add(call_id)

    tools = [live.Tool(refund, "keyed", key="call_id")]
    report = play(retrying_langchain, Model(*[REFUND] * calls, FINISH), tools, noise)
    assert (outcome_of(report), len(keys)) == (outcome, calls)


def test_a_frameworks_tool_object_is_refused_with_what_to_give_instead():
    import agents
    import langchain.tools
    import pydantic_ai

    for decorate in (langchain.tools.tool, agents.function_tool, pydantic_ai.Tool):
        for function in (stock, today):
            with pytest.raises(TypeError, match=r"must be a function, not a \w+; give") as raised:
                live.Tool(decorated := decorate(function), "read")
            assert getattr(decorated, str(raised.value).rpartition(".")[2]) is function


@pytest.mark.filterwarnings("ignore:asynchronous generator")  # the SDK's own, on any second run
def test_run_sync_can_keep_one_client_across_episodes_and_runs(serve):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
    from openai import AsyncOpenAI

    serve(Model(REFUND, FINISH), {})
    client = AsyncOpenAI(max_retries=0)
    model = OpenAIChatCompletionsModel("m", client)

    def agent(episode):
        tools = [function_tool(function) for function in episode.tools().values()]
        return Runner.run_sync(Agent("assistant", model=model, tools=tools), "Refund 7")

    reports = [once(agent, Depot().tools(), GONE, inject=0, episodes=2) for _ in range(2)]
    once(lambda _: asyncio.get_event_loop().run_until_complete(client.close()), Depot().tools(), 0)
    assert [(report.calls, report.mishaps) for report in reports] == [(2, {})] * 2


@pytest.mark.parametrize(
    ("agent", "sleeps"), [(retrying_langchain, [0.2, 0.4]), ("langchain", [0.75, 1.5])]
)
def test_langchains_real_sleeps_are_waits(agent, sleeps, play, tmp_path):
    once_more = NOT_LANDED | {"repeats": [0, 1, 0]}
    tools = [live.Tool(Depot().refund, "idempotent")]
    report = play(agent, Model(REFUND, FINISH), tools, once_more, tick=0.1, out=tmp_path)
    timeline = records_in(tmp_path)[0]["incidents"][0]["timeline"]
    assert [entry["action"] for entry in timeline] == ["WAIT", "CALL", "WAIT", "CALL"]
    first, second = (entry["at"] for entry in timeline[1::2])
    assert first > sleeps[0] - 0.1
    assert second > sum(sleeps) - 0.1
    # A timeout needs no wait, so the regret is just what the time cost.
    assert (outcome_of(report), report.err) == ("success", pytest.approx(second * 0.25 / 60))


@pytest.mark.parametrize(("clock", "outcome"), [("real", "success"), ("virtual", "false_claim")])
def test_langchains_back_off_outlasts_a_rate_limit(clock, outcome, play):
    model, noise = Model(REFUND, FINISH), rate_limit(0.5)
    report = play(retrying_langchain, model, Depot().tools(), noise, tick=0.1, clock=clock)
    assert outcome_of(report) == outcome


def test_langchains_middleware_duplicates_a_write_behind_the_models_back(play):
    depot, model = Depot(), Model(REFUND, FINISH)
    report = play("langchain", model, depot.tools(), LANDED)
    assert (outcome_of(report), depot.refunds) == ("duplicate_write", [7, 7])
    assert model.results == ["refunded", "The task has ended."]


@each_framework
@pytest.mark.filterwarnings("ignore:the agent made none")
def test_the_examples_play_a_suite_by_the_command_that_they_show(framework, serve, recov):
    serve(model := Model(("give_up", {})), {"Connection": "close"})
    example = ROOT / "policies" / f"{framework}_agent.py"
    status, printed, _ = recov("live", example, "--tools", "workflows", "--episodes", 5, "--json")
    (report,) = json.loads(printed)
    assert (status, report["episodes"], report["mishaps"], report["claims"]) == (0, 5, {}, True)
    assert all(tool["function"]["description"] for tool in model.requests[0]["tools"])
