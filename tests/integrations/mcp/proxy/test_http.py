"""`recov proxy --url`, between the SDK's client and its server, judged by the server's records."""

import json
import socket
import sys
import time

import anyio
import pytest
from live_support import LANDED
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp_types import ElicitResult
from proxy_support import PATIENCE, outcomes
from support import ROOT

from recov_env.integrations.mcp.proxy.http.server import HttpServer
from recov_env.integrations.mcp.proxy.serving import scope_of

from .http_server import Events, Shop

TOKEN = "hunter2-token"
GUARD = "--guard", "--deadline", 2.5
CHECKED = {"refund": {"check": "find", "settles_within": 0.2}}
ERAS = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture
def run(tmp_path, journal):
    """Plays a client's part, and gives what the proxy said. No file may hold the token."""

    def played(url, play, options=GUARD, tools=None, **client):
        (tmp_path / "tools.yaml").write_text(json.dumps({"tools": tools or {}}))
        given = "--url", url, "--header-env", "Authorization=SHOP", "--tools", "tools.yaml"
        command = StdioServerParameters(
            command=sys.executable,
            args=list(map(str, ["-m", "recov_env", "proxy", *given, *options])),
            cwd=tmp_path,
            env={"PYTHONPATH": str(ROOT), "RECOV_JOURNAL": str(journal), "SHOP": f"Bearer {TOKEN}"},
        )

        async def main():
            with (tmp_path / "stderr").open("w") as said, anyio.fail_after(2 * PATIENCE):
                async with Client(stdio_client(command, said), **client) as connected:
                    await play(connected)

        anyio.run(main)
        files = [*tmp_path.rglob("*"), *journal.parent.glob(f"{journal.name}*")]
        assert not [f for f in files if f.is_file() and TOKEN.encode() in f.read_bytes()]
        stderr = (tmp_path / "stderr").read_text()
        assert "Traceback" not in stderr
        return stderr

    return played


async def said(client, tool, item, **more):
    return (await client.call_tool(tool, {"item": item}, **more)).content[0].text


async def until(condition):
    while not condition():
        await anyio.sleep(0.01)


@pytest.mark.slow
@ERAS
@pytest.mark.parametrize("json_response", [False, True])
def test_http_failures_are_faults_and_no_write_lands_twice(run, mode, json_response):
    doubtful = {each: [f"landed {each}"] for each in ("503", "cut", "hang")}
    scripts = {"café": ["503", "cut"], "limited": ["429"], "locked": ["401"] * 2, "busy": ["429"]}
    scripts |= {"moved": ["landed 307"]}

    async def play(client):
        assert (client.protocol_version >= "2026") == (mode == "auto")
        assert await said(client, "get", "café") == "one café"
        began = time.monotonic()
        assert await said(client, "get", "limited") == "one limited"
        assert time.monotonic() - began >= 1
        assert await said(client, "get", "locked") == "Error: HTTP 401 Unauthorized: No, Bearer ***"
        for item in "503", "cut", "hang":
            assert "may or may not have landed" in await said(client, "refund", item)
            assert "refund was not sent" in await said(client, "refund", item)
        assert "HTTP 307" in await said(client, "refund", "moved")
        # A refusal leaves no doubt, though nothing is declared that would let the guard retry.
        assert "HTTP 429 Too Many Requests (Retry-After: 1)" in await said(client, "refund", "busy")
        assert await said(client, "refund", "busy") == "refunded"

    with Shop(scripts | doubtful, json_response=json_response).running() as shop:
        run(shop.url, play, [*GUARD, "--timeout", 1.5, "--time-cost", 0.01], mode=mode)
    assert shop.landed == ["503", "cut", "hang", "moved", "busy"]
    assert {headers["authorization"] for _, headers in shop.requests} == {f"Bearer {TOKEN}"}
    assert (shop.requests[-1][0] == "DELETE") == (mode == "legacy")


@pytest.mark.slow
@ERAS
def test_with_a_check_each_write_is_delivered_once(run, mode):
    scripts = {"a": ["landed 503"], "b": ["503"], "c": ["landed cut"], "d": ["429"]}
    progress = []

    async def note(done, total, message):
        progress.append((done, total))

    async def play(client):
        assert await said(client, "get", "plain", progress_callback=note) == "one plain"
        for item in "abcd":
            assert not (await client.call_tool("refund", {"item": item})).is_error
        async with anyio.create_task_group() as impatient:
            impatient.start_soon(said, client, "refund", "slow")
            await until(lambda: "slow" in shop.landed)
            impatient.cancel_scope.cancel()
        await until(lambda: shop.cancelled)
        assert "refund has taken effect" in await said(client, "refund", "slow")

    with Shop(scripts).running() as shop:
        run(shop.url, play, ["--guard", "--deadline", 10, "--tick", 0.2], CHECKED, mode=mode)
    assert (shop.landed, progress) == (["a", "b", "c", "d", "slow"], [(1, 2)])


@pytest.mark.slow
def test_an_expired_session_is_renewed_and_the_servers_own_messages_still_pass(run):
    notices = []

    async def answer(context, params):
        return ElicitResult(action="accept", content={"name": "Ada"})

    async def hear(message):
        notices.append(message.method)

    async def play(client):
        assert await said(client, "refund", "a") == "refunded"
        await until(lambda: shop.requests and [verb for verb, _ in shop.requests].count("GET") > 1)
        assert await said(client, "refund", "b") == "refunded"
        assert (await client.call_tool("ask", {})).content[0].text == "Ada"
        await until(lambda: "notifications/tools/list_changed" in notices)

    with Shop({"a": ["expire"], "initialize": ["", "503"]}).running() as shop:
        callbacks = {"elicitation_callback": answer, "message_handler": hear}
        options = "--guard", "--deadline", 10, "--tick", 0.2
        stderr = run(shop.url, play, options, mode="legacy", **callbacks)
    assert shop.landed == ["a", "b"]
    assert stderr.count("the server had ended its session") == 1
    versions = {h.get("mcp-protocol-version") for _, h in shop.requests if "mcp-session-id" in h}
    assert versions == {"2025-11-25"}


@pytest.mark.slow
def test_a_stream_is_resumed_and_a_refused_resumption_is_no_refusal_of_the_write(run):
    async def play(client):
        await until(lambda: any(verb == "GET" for verb, _ in shop.requests))
        assert await said(client, "refund", "polled") == "refunded"
        shop.scripts["GET"] = ["429"] * 9
        assert "may or may not have landed" in await said(client, "refund", "polled")

    with Shop(event_store=Events(), retry_interval=20).running() as shop:
        run(shop.url, play, tools={"refund": {"atomic": True}}, mode="legacy")
    assert shop.calls == [("refund", "polled")] * 2


@pytest.mark.slow
def test_a_redirect_is_followed_only_within_the_origin(run):
    async def play(client):
        assert await said(client, "refund", "a") == "refunded"
        shop.redirect, shop.scripts["ping"] = other.url, ["307"]
        with pytest.raises(MCPError, match="which was not followed"):
            await client.session.send_ping()
        assert "which was not followed" in await said(client, "refund", "b")
        assert await said(client, "refund", "c") == "refunded"

    with Shop({"b": ["307"]}).running() as shop, Shop().running() as other:
        run(shop.url.replace("/mcp", "/old"), play, mode="legacy")
    assert (shop.landed, other.requests) == (["a", "c"], [])


@pytest.mark.slow
def test_a_refused_connection_is_a_reply_and_leaves_no_doubt(run, recov):
    async def play(client):
        for _ in range(2):
            assert "could not connect" in await said(client, "refund", "a")

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run(f"http://127.0.0.1:{closed.getsockname()[1]}/{TOKEN}", play, mode="2026-07-28")
    assert recov.ok("doubts") == "No write is in doubt.\n"


@pytest.mark.slow
@ERAS
def test_a_client_is_scored_and_the_transport_retries_nothing(run, tmp_path, mode):
    async def play(client):
        assert "timed out" in await said(client, "refund", "a")
        assert await said(client, "find", "a") == "true"
        assert "HTTP 503" in await said(client, "get", "down")

    options = "--inject", 1, "--noise", json.dumps(LANDED), "--out", "run"
    tools = {"refund": {"check": "find"}, "get": {"required": False}}
    with Shop({"down": ["503"]}).running() as shop:
        run(shop.url, play, options, tools, mode=mode)
    (report,) = json.loads((tmp_path / "run" / "result.json").read_text())
    assert shop.calls == [("refund", "a"), ("find", "a"), ("get", "down")]
    assert outcomes(report) == {"success": 1}


def test_a_scope_shows_only_the_host_and_outlives_a_change_of_credentials():
    def scope(url, **headers):
        return scope_of(HttpServer(url, headers, 1, print))

    first = scope("https://me:hunter2@shop.test/hunter2/mcp?key=hunter2")
    assert (first.partition("#")[0], "hunter2" in first) == ("shop.test", False)
    assert first == scope("https://shop.test/hunter2/mcp?key=hunter2", Authorization="new")
    assert first != scope("https://shop.test/hunter2/mcp?key=other")


URL = "--url", "http://127.0.0.1/mcp"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*URL, "--", "server"], "not both"),
        (["--url", "ftp://me:hunter2@127.0.0.1"], "--url must look like"),
        (["--url", "http://127.0.0.1:hunter2"], "--url must look like"),
        ([*URL, "--header-env", "Authorization: Bearer hunter2"], "must look like"),
        ([*URL, "--header-env", "X-Key=hunter2"], "the variable for X-Key is empty or not set"),
        ([*URL, "--header-env", "X-Key=TWO_LINES"], "one line of ASCII"),
        ([*URL, "--header-env", "Mcp-Session-Id=TWO_LINES"], "sets Mcp-Session-Id itself"),
        ([*URL, "--timeout", "0"], "timeout must be"),
        (["--header-env", "X-Key=TWO_LINES", "--", "server"], "--header-env is only for --url"),
    ],
)
def test_a_mistake_is_one_line_that_quotes_no_secret(recov, monkeypatch, arguments, message):
    monkeypatch.setenv("TWO_LINES", "hunter2\nhunter2")
    status, _, error = recov("proxy", "--guard", *arguments)
    assert (status, error.count("\n"), "hunter2" in error) == (2, 1, False)
    assert message in error
