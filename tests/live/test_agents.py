"""Wrapped functions, and agents that are async, concurrent or broken."""

import asyncio
import functools
import inspect
import json
import sqlite3
import threading
import time
import typing
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import requests
from live_support import GONE, LANDED, NOT_LANDED, Shop, once, outcome_of, quietly, rate_limit
from model_server import completion, serving
from pydantic import BaseModel

from recov_env import live


class Address(BaseModel):
    city: str


async def ship(address: "Address", count: int = 1) -> str:
    """Ship a parcel."""
    await asyncio.sleep(0)
    return f"{count} to {address.city}"


class Stock:
    def __call__(self, item: str) -> int:
        """Count an item."""
        return 3


@pytest.mark.parametrize(
    ("function", "name", "doc"),
    [
        (ship, "ship", "Ship a parcel."),
        (Shop().refund, "refund", "Refund an order."),
        (functools.partial(Shop.refund, Shop()), "refund", "Refund an order."),
        (Stock(), "Stock", "Count an item."),
    ],
)
def test_a_wrapped_tool_looks_like_its_function(function, name, doc):
    seen = []
    once(lambda e: seen.extend([e.tools()[name], e.schemas]), [live.Tool(function, "read")], GONE)
    wrapped, (schema, *controls) = seen
    assert (wrapped.__name__, wrapped.__doc__) == (name, doc)
    assert inspect.signature(wrapped) == inspect.signature(function)
    assert inspect.iscoroutinefunction(wrapped) == (function is ship)
    parameters = list(inspect.signature(function).parameters)
    assert set(parameters) <= set(typing.get_type_hints(wrapped))
    assert list(schema["function"]["parameters"]["properties"]) == parameters
    assert [each["function"]["name"] for each in controls] == ["wait", "finish", "give_up"]


def test_a_users_own_finish_is_no_claim():
    def finish(job: int):
        return job

    report = once(
        lambda e: e.tools(errors="return")["finish"](1), [live.Tool(finish, "write")], GONE
    )
    assert (outcome_of(report), report.claims) == ("gave_up", False)


@pytest.mark.parametrize(
    ("hook", "caught"),
    [(live.httpx_errors, httpx.HTTPError), (live.requests_errors, requests.RequestException)],
)
def test_errors_are_what_the_tools_users_catch(hook, caught):
    errors = []

    def agent(episode):
        with pytest.raises(caught) as raised:
            episode.tools()["get_order"](7)
        errors.append(raised.value)

    tools = [live.Tool(Shop().get_order, "read", errors=hook)]
    assert quietly(agent, tools, episodes=60, inject=1).mishaps == {}
    assert len({type(error) for error in errors}) == 4
    once(agent, tools, rate_limit(30))
    response = errors[-1].response
    assert (response.status_code, response.headers["retry-after"]) == (429, "30")


def test_a_landed_async_write_is_awaited_even_behind_a_plain_decorator():
    done = []

    async def pay(bill):
        await asyncio.sleep(0)
        done.append(bill)

    async def agent(episode):
        with pytest.raises(TimeoutError):
            await episode.tools()["pay"](1)
        await episode.tools()["pay"](1)

    for function in (pay, functools.wraps(pay)(lambda bill: pay(bill))):
        assert outcome_of(once(agent, [live.Tool(function, "write")], LANDED)) == "duplicate_write"
    assert done == [1] * 4


def test_a_call_made_before_the_error_was_seen_gets_it_too_and_is_free():
    async def agent(episode):
        get_order = episode.tools(errors="return", asynchronous=True)["get_order"]
        first, second = await asyncio.gather(get_order(7), get_order(7))
        assert (first[:5], second) == ("Error", first)

    report = once(agent, Shop().tools(), GONE)
    assert (outcome_of(report), report.mean_return) == ("gave_up", 0)


@pytest.mark.parametrize("kind", ["threads", "tasks"])
def test_calls_at_once_lose_no_incident(kind):
    errors = []

    def note(result):
        errors.extend([result] if isinstance(result, str) else [])
        return isinstance(result, str)

    def in_threads(episode):
        get_order = episode.tools(errors="return")["get_order"]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: note(get_order(n)) and get_order(n), range(200)))

    async def in_tasks(episode):
        get_order = episode.tools(errors="return", asynchronous=True)["get_order"]

        async def fetch(numbers):
            for n in numbers:
                _ = note(await get_order(n)) and await get_order(n)

        await asyncio.gather(*(fetch(range(start, 200, 8)) for start in range(8)))

    agent = in_threads if kind == "threads" else in_tasks
    report = quietly(agent, Shop().tools(), noise=NOT_LANDED, episodes=6, concurrency=3)
    assert report.incidents == len(errors) > 30
    assert (report.rr, report.err, report.mishaps) == (1, 0, {})


@pytest.mark.parametrize("is_async", [False, True])
def test_episodes_run_at_once_on_fresh_tools_made_where_the_agent_runs(is_async):
    together, gathered = threading.Barrier(4, timeout=20), asyncio.Barrier(4)

    def tools():
        database = sqlite3.connect(":memory:")  # usable in one thread only
        database.execute("CREATE TABLE notes (n)")

        def note():
            database.execute("INSERT INTO notes VALUES (1)")
            (count,) = database.execute("SELECT count(*) FROM notes").fetchone()
            database.close()
            return count

        return [live.Tool(note, "write")]

    def agent(episode):
        together.wait()
        assert episode.tools()["note"]() == 1

    async def async_agent(episode):
        await gathered.wait()
        assert episode.tools()["note"]() == 1

    chosen = async_agent if is_async else agent
    report = quietly(chosen, tools, episodes=8, inject=0, concurrency=4, agent_timeout=20)
    assert (report.calls, report.mishaps) == (8, {})


def test_async_agents_share_one_loop_across_episodes_and_runs():
    loops = set()

    async def agent(episode):
        loops.add(asyncio.get_running_loop())

    async def in_a_notebook():
        quietly(agent, Shop().tools(), episodes=2)

    quietly(agent, Shop().tools(), episodes=2)
    asyncio.run(in_a_notebook())
    assert len(loops) == 1


def _spin():
    while True:
        pass


def _exit():
    raise SystemExit(0)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("trouble", "mishap"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError at line"),
        (_exit, "raised SystemExit"),
        (_spin, "hung"),
        (lambda: time.sleep(2), "hung"),
    ],
)
def test_an_agent_that_raises_or_hangs_has_given_up(trouble, mishap, is_async):
    troubles = [lambda: None, trouble]

    def agent(episode):
        episode.tools(errors="return")["get_order"](7)
        troubles.pop()()

    async def async_agent(episode):
        agent(episode)

    chosen = async_agent if is_async else agent
    report = once(chosen, Shop().tools(), NOT_LANDED, episodes=2, agent_timeout=0.3)
    assert (report.err, report.outcomes["gave_up"]) == (pytest.approx(0.98), 1)
    assert [(name[: len(mishap)], count) for name, count in report.mishaps.items()] == [(mishap, 1)]


def test_a_hung_coroutine_is_cancelled():
    cancelled = threading.Event()

    async def agent(episode):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    assert once(agent, Shop().tools(), GONE, agent_timeout=0.1).mishaps
    assert cancelled.wait(10)


def test_the_first_crash_is_logged_with_its_message(caplog):
    quietly(lambda episode: episode.tools()["refnd"], Shop().tools(), episodes=3)
    assert [message[-7:] for message in caplog.messages] == ["'refnd'"]


def test_so_is_the_first_real_error_that_cancels_an_incident(caplog):
    def refund():
        raise OSError("the sandbox is off")

    tools = [live.Tool(refund, "write")]
    report = once(lambda e: e.tools(errors="return")["refund"](), tools, LANDED, episodes=3)
    assert report.cancelled == {"real_error": 3}
    assert caplog.messages == ["Episode 0: a tool itself raised OSError: the sandbox is off"]


def test_tools_that_cannot_be_made_stop_the_run():
    with pytest.raises(ZeroDivisionError):
        quietly(lambda episode: None, lambda: 1 / 0)
    with pytest.raises(TypeError, match=r"must each be a live\.Tool"):
        quietly(lambda episode: None, lambda: [abs])


def replying(*replies):
    seen = []

    def agent(messages, tools):
        seen[:] = messages
        return replies[sum(message["role"] == "assistant" for message in messages)]

    return agent, seen


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def test_a_text_agent_gets_typed_arguments_and_its_slips_are_free():
    parcel = call("ship", address={"city": "Oslo"}, count="2")
    slips = call("shop"), call("ship", count=2)
    agent, seen = replying(parcel, *slips, parcel, call("finish", result=["a"]))
    report = once(agent, [live.Tool(ship, "idempotent")], NOT_LANDED, prompts=["Ship it"])
    assert (outcome_of(report), report.err, report.csr) == ("success", 0, 1)
    assert [message["content"][:38] for message in seen[3::2]] == [
        "Error: The request timed out with no r",
        "Invalid: unknown tool 'shop'; did you ",
        "Invalid: address: Missing required arg",
        '{"result": "2 to Oslo"}',
    ]


def test_calls_in_one_reply_were_made_before_the_error_was_seen():
    agent, _ = replying([call("refund", order_id=7)] * 2, "Done.", "Really.")
    report = once(agent, Shop().tools(), LANDED, prompts=["Refund 7"])
    assert (outcome_of(report), report.csr) == ("gave_up", None)


def test_words_end_the_episode_at_once_when_they_can_be_judged():
    agent, _ = replying(call("refund", order_id=7), "<think>no</think>Done.")
    arguments = {"prompts": ["Refund 7"], "claims_success": "Done.".__eq__}
    assert outcome_of(once(agent, Shop().tools(), GONE, **arguments)) == "false_claim"


def test_a_text_agent_that_never_ends_is_stopped():
    report = once(lambda m, t: call("wait"), Shop().tools(), GONE, prompts=["Wait"])
    assert report.mishaps == {"was stopped after 100 replies": 1}


def test_a_language_model_is_stopped_at_its_own_limit_on_replies(tmp_path):
    asked = []

    def answer(body, headers):
        asked.append(body)
        return completion({"content": call("wait")})

    with serving(answer) as url:
        fields = f"backend: openai\nmodel: m\nbase_url: {url}\nmax_replies: 3\n"
        (model := tmp_path / "m.yaml").write_text(fields)
        report = once(model, Shop().tools(), GONE, prompts=["Wait"])
    assert (len(asked), report.mishaps) == (3, {"was stopped after 3 replies": 1})


def test_a_language_model_plays_through_its_back_end(tmp_path):
    def answer(body, headers):
        assert "refund" in [tool["function"]["name"] for tool in body["tools"]]
        last = body["messages"][-1]["content"]
        name = "finish" if "refunded" in last else "find_refund" if "Error" in last else "refund"
        arguments = {} if name == "finish" else {"order_id": 7}
        function = {"name": name, "arguments": json.dumps(arguments)}
        return completion({"tool_calls": [{"id": "1", "type": "function", "function": function}]})

    with serving(answer) as url:
        (model := tmp_path / "m.yaml").write_text(f"backend: openai\nmodel: m\nbase_url: {url}\n")
        report = once(model, lambda: Shop().tools(), LANDED, episodes=9, prompts=["Refund 7"])
    assert (report.rr, report.err, report.tokens_per_episode) == (1, pytest.approx(0.02), 36)
