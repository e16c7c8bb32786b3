"""A guarded tool in real agent frameworks. A script on loopback stands for the model."""

import asyncio
import json
import os
from contextlib import ExitStack

import pytest
from model_server import completion, serving
from payment_server import PAY, Reply, Till, landed, receipt, serving_payments, until

from recov_env import faults, live

pytestmark = pytest.mark.slow

CALL = {"order": "A"}
sync_and_async = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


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
def server():
    with serving_payments() as server:
        yield server


class Model:
    """Calls its one tool with each of these arguments in turn, and then answers."""

    def __init__(self, calls):
        self.calls, self.url, self.tool, self.results = calls, None, None, []

    def __call__(self, body, headers):
        self.tool = body["tools"][0]["function"]
        self.results = [each["content"] for each in body["messages"] if each["role"] == "tool"]
        message = {"content": "That is all."}
        if (turn := len(self.results)) < len(self.calls):
            function = {"name": self.tool["name"], "arguments": json.dumps(self.calls[turn])}
            call = {"id": f"call_{turn}", "type": "function", "function": function}
            message = {"content": None, "tool_calls": [call]}
        return *completion(message)[:2], {"Connection": "close"}


@pytest.fixture
def script():
    def start(*calls):
        model = Model(calls)
        model.url = servers.enter_context(serving(model))
        return model

    with ExitStack() as servers:
        yield start


def pydantic_ai_agent(function, model, **arguments):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=model.url, api_key="k")
    return Agent(OpenAIChatModel("m", provider=provider), tools=[function], **arguments)


async def in_pydantic_ai(function, model):
    async with pydantic_ai_agent(function, model) as agent:
        return (await agent.run("Pay.")).output


def langchain_agent(function, model, **arguments):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    return create_agent(
        ChatOpenAI(model="m", base_url=model.url, api_key="k"), [function], **arguments
    )


async def in_langchain(function, model):
    state = await langchain_agent(function, model).ainvoke({"messages": ["Pay."]})
    return state["messages"][-1].content


async def in_openai_agents(function, model):
    from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
    from openai import AsyncOpenAI

    async with AsyncOpenAI(base_url=model.url, api_key="k") as client:
        chat = OpenAIChatCompletionsModel("m", client)
        agent = Agent("assistant", model=chat, tools=[function_tool(function)])
        untraced = RunConfig(tracing_disabled=True)
        return (await Runner.run(agent, "Pay.", run_config=untraced)).final_output


async def in_mcp(function, model):
    """The SDK's client makes the model's calls."""
    from mcp import Client
    from mcp.server.mcpserver import MCPServer

    service = MCPServer("payments")
    service.tool()(function)
    async with Client(service) as client:
        (tool,) = (await client.list_tools()).tools
        model.tool = tool.model_dump()
        for arguments in model.calls:
            model.results.append((await client.call_tool(tool.name, arguments)).content[0].text)
    return "That is all."


FRAMEWORKS = in_pydantic_ai, in_langchain, in_openai_agents, in_mcp
each_framework = pytest.mark.parametrize("framework", FRAMEWORKS)


def play(framework, function, model):
    assert asyncio.run(framework(function, model)) == "That is all."
    return model


def context_of(framework):
    from agents import RunContextWrapper
    from langchain.tools import ToolRuntime
    from mcp.server.mcpserver import Context
    from pydantic_ai import RunContext

    kinds = RunContext, ToolRuntime, RunContextWrapper, Context
    return dict(zip(FRAMEWORKS, kinds, strict=True))[framework]


def paying(server, is_async, context=None):
    """A tool as its user would write it, with or without the framework's own argument."""
    till = Till(server)

    def pay(order: "str", amount: int = 5, tags: "list[str] | None" = None) -> str:
        """Pay for an order.

        Args:
            order: Its number.
            amount: In euros.
            tags: For the books.
        """
        return json.dumps(till.pay(order, amount))

    async def pay_async(order: "str", amount: int = 5, tags: "list[str] | None" = None) -> str:
        return pay(order, amount)

    def pay_in(runtime: context, order: str) -> str:
        return pay(order)

    async def pay_in_async(runtime: context, order: str) -> str:
        return pay(order)

    function = ((pay, pay_async), (pay_in, pay_in_async))[context is not None][is_async]
    function.__doc__ = pay.__doc__ if context is None else "Pay for an order."
    return function


def guarded(function, errors="return", **declared):
    return live.guard(live.Tool(function, "write", **declared), errors=errors)


@each_framework
@sync_and_async
@pytest.mark.parametrize("has_context", [False, True], ids=["plain", "with a context"])
@pytest.mark.parametrize("errors", ["raise", "return"])
def test_it_has_the_plain_functions_schema_and_hides_a_fault_that_passes(
    framework, server, script, is_async, has_context, errors
):
    function = paying(server, is_async, context_of(framework) if has_context else None)
    plain = play(framework, function, script())
    server.script(Reply(429, headers={"Retry-After": 0}))
    tool = live.Tool(function, "write", atomic=True)
    model = play(framework, live.guard(tool, errors=errors, sleep=server.sleep), script(CALL))
    assert model.tool == plain.tool
    assert [json.loads(each) for each in model.results] == server.ledger == [receipt("A")]
    assert server.requests[PAY] == 2


@each_framework
@sync_and_async
@pytest.mark.parametrize("has_context", [False, True], ids=["plain", "with a context"])
def test_a_run_goes_on_after_a_write_in_doubt_and_its_resend_is_stopped(
    framework, server, script, is_async, has_context
):
    server.script(landed(504))
    pay = guarded(paying(server, is_async, context_of(framework) if has_context else None))
    first, resend, other = play(framework, pay, script(CALL, CALL, {"order": "B"})).results
    (in_another_run,) = play(framework, pay, script(CALL)).results
    assert (first[:6], "may or may not have landed" in first) == ("Error:", True)
    assert all("was not sent: an earlier call may" in each for each in (resend, in_another_run))
    assert (json.loads(other), server.orders) == (receipt("B", 2), ["A", "B"])


@each_framework
@sync_and_async
def test_a_context_does_not_keep_a_resend_from_its_check(
    framework, server, script, is_async, journal
):
    """Only the very same call may have the result."""
    server.script(landed(504, after=300))
    till, context = Till(server), context_of(framework)

    def find(runtime: context, order: str):
        return (found := till.find(order)) and json.dumps(found)

    tool = live.Tool(paying(server, is_async, context), "write", check=find)
    pay = live.guard(tool, errors="return", sleep=server.sleep, journal=journal)
    assert "may or may not have landed" in play(framework, pay, script(CALL)).results[0]
    server.sleep(300)
    assert play(framework, pay, script(CALL)).results == [json.dumps(receipt("A"))]
    assert server.orders == ["A"]


@each_framework
def test_a_context_does_not_make_two_statements_look_alike(framework, server, script):
    server.script(landed(504))
    pay = guarded(paying(server, False, context_of(framework)))
    first, second = "send the hats to Ann", "cancel the order of the caps"
    results = play(framework, pay, script({"order": first}, {"order": second})).results
    assert (results[1], server.orders) == (json.dumps(receipt(second, 2)), [first, second])


def test_by_default_a_write_in_doubt_ends_a_pydantic_ai_run(server, script):
    server.script(landed(504))
    with pytest.raises(faults.WriteInDoubtError):
        play(in_pydantic_ai, guarded(paying(server, False), "raise"), script(CALL, CALL))
    assert server.orders == ["A"]


def test_a_model_retry_after_a_failure_does_not_get_the_write_sent_again(server, script):
    from pydantic_ai import ModelRetry

    server.script(landed(504))
    plain = paying(server, False)

    def pay(order: str) -> str:
        try:
            return plain(order)
        except OSError as error:
            raise ModelRetry("Please try again.") from error

    results = play(in_pydantic_ai, guarded(pay), script(CALL, CALL)).results
    assert ("was not sent" in results[1], server.orders) == (True, ["A"])


def test_a_tool_whose_result_has_a_schema_can_return_its_error_through_mcp(server, script):
    server.script(landed(504))
    till = Till(server)

    def pay(order: str) -> dict[str, str | int] | str:
        return till.pay(order)

    (result,) = play(in_mcp, guarded(pay), script(CALL)).results
    assert "may or may not have landed" in result


def test_langchains_retry_middleware_does_not_duplicate_a_guarded_write(server, script):
    from langchain.agents.middleware import ToolRetryMiddleware

    server.script(landed(504))
    pay, model = guarded(paying(server, False), "raise"), script(CALL)
    agent = langchain_agent(pay, model, middleware=[ToolRetryMiddleware(initial_delay=0)])
    agent.invoke({"messages": ["Pay."]})
    assert ("was not sent" in model.results[0], server.orders) == (True, ["A"])


@sync_and_async
@pytest.mark.parametrize("errors", ["raise", "return"])
@pytest.mark.parametrize("check", [False, True], ids=["blind", "checked"])
def test_an_interrupt_of_langgraph_leaves_no_doubt(server, script, recov, is_async, errors, check):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, interrupt

    plain = paying(server, False)

    def pay(order: str) -> str:
        """Pay for an order."""
        return plain(order) if interrupt("The last try timed out. Pay?") else "Declined."

    async def pay_async(order: str) -> str:
        """Pay for an order."""
        return pay(order)

    tool = guarded(
        pay_async if is_async else pay, errors, check=Till(server).find if check else None
    )
    agent = langchain_agent(tool, model := script(CALL), checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}

    async def run():
        paused = await agent.ainvoke({"messages": ["Pay."]}, thread)
        assert (len(paused["__interrupt__"]), server.orders) == (1, [])
        await agent.ainvoke(Command(resume=True), thread)

    asyncio.run(run())
    assert (model.results, server.orders) == ([json.dumps(receipt("A"))], ["A"])
    until(lambda: recov.ok("doubts", "--json").strip() == "[]")  # an async call tidies up later


def test_an_approval_of_pydantic_ai_leaves_no_doubt(server, script):
    from pydantic_ai import ApprovalRequired, DeferredToolRequests, DeferredToolResults, RunContext

    plain = paying(server, False)

    def pay(context: RunContext, order: str) -> str:
        if not context.tool_call_approved:
            raise ApprovalRequired
        return plain(order)

    async def run():
        outputs = [str, DeferredToolRequests]
        async with pydantic_ai_agent(guarded(pay), model, output_type=outputs) as agent:
            paused = await agent.run("Pay.")
            assert (len(paused.output.approvals), server.orders) == (1, [])
            approved = DeferredToolResults(approvals={"call_0": True})
            await agent.run(message_history=paused.all_messages(), deferred_tool_results=approved)

    model = script(CALL)
    asyncio.run(run())
    assert (model.results, server.orders) == ([json.dumps(receipt("A"))], ["A"])
