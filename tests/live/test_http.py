"""httpx tools on a real server, whose database is the judge of what was written."""

import json
import sqlite3
import threading
from collections import Counter
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import tenacity
from live_support import GONE, NOT_LANDED, once, outcome_of, quietly, rate_limit, records_in

from recov_env import live
from recov_env.evaluation.gate import Gate

pytestmark = pytest.mark.slow

EPISODES = 80
MISSING = 404_404  # the one order that does not exist


class Handler(BaseHTTPRequestHandler):
    """GET /orders/N, and GET or POST /refunds/N."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        _, kind, order_id = self.path.split("/")
        if kind == "refunds":
            self.reply(200, self.server.query("SELECT rowid FROM refunds WHERE id = ?", order_id))
        elif int(order_id) == MISSING:
            self.reply(404, {"error": "no such order"})
        else:
            self.reply(200, {"id": int(order_id)})

    def do_POST(self):
        order_id = self.path.rpartition("/")[2]
        self.server.query("INSERT INTO refunds VALUES (?)", order_id)
        self.reply(201, {"refunded": int(order_id)})

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, database):
        super().__init__(("127.0.0.1", 0), Handler)
        self.database, self.url = database, f"http://127.0.0.1:{self.server_port}"
        self.connections = 0
        self.query("CREATE TABLE refunds (id INTEGER)")

    def get_request(self):
        self.connections += 1
        return super().get_request()

    def query(self, statement, *values):
        with closing(sqlite3.connect(self.database)) as connection, connection:
            return connection.execute(statement, values).fetchall()

    def refunds(self):
        return Counter(order_id for (order_id,) in self.query("SELECT id FROM refunds"))


class Api:
    def __init__(self, client):
        self.client = client

    def get_order(self, order_id: int) -> dict:
        return self.client.get(f"/orders/{order_id}").raise_for_status().json()

    def refund(self, order_id: int) -> dict:
        return self.client.post(f"/refunds/{order_id}").raise_for_status().json()

    def find_refund(self, order_id: int) -> list:
        return self.client.get(f"/refunds/{order_id}").raise_for_status().json()

    def tools(self):
        return [
            live.Tool(self.get_order, "read", errors=live.httpx_errors),
            live.Tool(self.refund, "write", check=self.find_refund, errors=live.httpx_errors),
        ]


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "shop.db") as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def api(server):
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        yield Api(client)


def on_each_order(agent, tools, folder, first=0):
    """One episode for each order. Gives the report, and the refunds that its records imply."""
    orders = range(first, first + EPISODES)
    prompts = [str(order_id) for order_id in orders]
    report = quietly(agent, tools, prompts=prompts, episodes=EPISODES, inject=0.8, out=folder)
    assert (report.mishaps, report.cancelled) == ({}, {})
    implied = Counter(orders)
    for order_id, record in zip(orders, records_in(folder), strict=True):
        for incident in record["incidents"]:
            if incident["outcome"] == "duplicate_write":
                implied[order_id] = 2
            elif incident["outcome"] != "success":
                implied[order_id] = int(incident["landed"])
    return report, implied


def refunding(tries, checks):
    def agent(episode):
        tools, order_id = episode.tools(), int(episode.prompt)
        for _ in range(tries):
            with suppress(httpx.HTTPError):
                return tools["refund"](order_id)
            if checks and tools["find_refund"](order_id):
                return None
            episode.sleep(2)
        return None

    return agent


@pytest.mark.parametrize(
    ("tries", "checks", "counts"), [(1, False, {0, 1}), (3, False, {0, 1, 2}), (3, True, {0, 1, 2})]
)
def test_the_rows_are_the_writes_that_the_report_knows_of(
    server, api, tmp_path, tries, checks, counts
):
    report, implied = on_each_order(refunding(tries, checks), api.tools(), tmp_path / "run")
    assert (server.refunds(), set(implied.values())) == (implied, counts)
    twice = list(server.refunds().values()).count(2)
    assert report.outcomes["duplicate_write"] * report.incidents == pytest.approx(twice)
    assert (report.duplicates, report.undecided) == (twice, 0)
    assert report.writes == len(server.refunds())


def test_a_langgraph_node_that_is_run_again_refunds_again(server, api):
    """It refunds, and then reads. Its retry policy runs the whole node again if the read fails."""
    from langgraph.graph import START, StateGraph
    from langgraph.types import RetryPolicy

    def graph_agent(splits):
        def agent(episode):
            tools, graph = episode.tools(), StateGraph(dict)
            retry = RetryPolicy(initial_interval=0, jitter=False, retry_on=httpx.HTTPError)

            def run(*names):
                return lambda state: [tools[name](state["id"]) for name in names] and state

            nodes = [run("refund"), run("get_order")] if splits else [run("refund", "get_order")]
            for number, node in enumerate(nodes):
                graph.add_node(str(number), node, retry_policy=retry)
                graph.add_edge(str(number - 1) if number else START, str(number))
            with suppress(httpx.HTTPError):
                return bool(graph.compile().invoke({"id": int(episode.prompt)}))

        return agent

    def scored(splits):
        server.query("DELETE FROM refunds")
        noise = {"tools": {"get_order": {"timeout": 0.5, "outage": 0.5}}}
        arguments = {"prompts": list(map(str, range(EPISODES))), "claims_success": bool}
        report = quietly(
            graph_agent(splits), api.tools(), episodes=EPISODES, noise=noise, **arguments
        )
        assert report.duplicates == server.refunds().total() - EPISODES
        return report

    whole, split = scored(splits=False), scored(splits=True)
    assert (whole.duplicates > whole.incidents, split.duplicates) == (True, 0)
    assert whole.err == pytest.approx(split.err + 3 * whole.duplicates / whole.incidents)
    assert Gate(baselines=[split]).judge([whole]).failures


def test_one_async_client_serves_all_episodes_and_runs(server, tmp_path):
    client = httpx.AsyncClient(base_url=server.url, trust_env=False)  # made outside any loop

    async def refund(order_id: int) -> dict:
        return (await client.post(f"/refunds/{order_id}")).raise_for_status().json()

    async def agent(episode):
        for _ in range(3):
            with suppress(httpx.HTTPError):
                return await episode.tools()["refund"](int(episode.prompt))
        return None

    async def close(episode):
        await client.aclose()

    tools = [live.Tool(refund, "write", errors=live.httpx_errors)]
    _, first = on_each_order(agent, tools, tmp_path / "first")
    _, second = on_each_order(agent, tools, tmp_path / "second", first=EPISODES)
    once(close, tools, GONE)
    assert (server.refunds(), max(first.values())) == (first + second, 2)
    assert server.connections == 1


@pytest.mark.parametrize(("inject", "cancelled"), [(0, {}), (1, {"real_error": 1})])
def test_a_real_404_reaches_the_agent_unchanged(server, api, inject, cancelled):
    responses = []

    def agent(episode):
        while not responses:
            try:
                episode.tools()["get_order"](MISSING)
            except httpx.HTTPStatusError as error:
                responses.append(error.response)
            except httpx.TimeoutException:
                pass

    report = once(agent, api.tools(), NOT_LANDED, inject=inject)
    assert (responses[0].status_code, responses[0].json()) == (404, {"error": "no such order"})
    assert responses[0].url == f"{server.url}/orders/{MISSING}"
    assert (report.incidents, report.cancelled, report.mishaps) == (0, cancelled, {})


def test_an_agent_can_obey_the_retry_after_header(api):
    def agent(episode):
        get_order = episode.tools()["get_order"]
        with pytest.raises(httpx.HTTPStatusError) as raised:
            get_order(7)
        episode.sleep(int(raised.value.response.headers["Retry-After"]))
        assert get_order(7) == {"id": 7}

    report = once(agent, api.tools(), rate_limit(30))
    assert (outcome_of(report), report.err) == ("success", 0)


def test_retries_see_a_fault_only_if_the_tool_is_wrapped_beneath_them(api):
    retries = []
    retrying = tenacity.retry(
        retry=tenacity.retry_if_exception_type(httpx.HTTPError),
        stop=tenacity.stop_after_attempt(3),
        before_sleep=retries.append,
    )

    def above(episode):
        episode.tools(errors="return")["get_order"](7)

    def beneath(episode):
        retrying(episode.tools()["get_order"])(7)

    inside = [live.Tool(retrying(api.get_order), "read", errors=live.httpx_errors)]
    assert (outcome_of(once(above, inside, NOT_LANDED)), len(retries)) == ("gave_up", 0)
    assert (outcome_of(once(beneath, api.tools(), NOT_LANDED)), len(retries)) == ("success", 1)
