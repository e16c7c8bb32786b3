"""The guard as a process, between the SDK's client and a server on the SDK that fails by script."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import anyio
import pytest
from live_support import LANDED
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from proxy_support import PATIENCE, outcomes
from support import ROOT

pytestmark = pytest.mark.slow

SERVER = Path(__file__).with_name("flaky_server.py")
TOOLS = """
tools:
  refund:
    check: history
    check_arguments: {query: "landed {item}", most: 5}
    settles_within: 0.2
"""
SCRIPTS = {
    "outage": ["error HTTP 503 Service Unavailable", "rpc 429 Too Many Requests"],
    "down": [f"rpc connection refused, attempt {n}" for n in range(1, 50)],
    "rate_limit.txt": ["error No such file: rate_limit.txt"],
    "lost": ["landed error The request timed out"],
    "unsent": ["rpc read ECONNRESET"],
    "crashed": ["landed crash"],
    "slow": ["error HTTP 503", "landed hang"],
    "unknown": ["landed error HTTP 502 Bad Gateway"],
    "refused": ["error The address is not served"],
    "own": ["error The ledger is being rotated"],
    "odd": ["error HTTP 503 Service Unavailable"],
}


def run(folder, options, scripts, play, **client):
    """Gives the ledger's lines, and what the proxy said."""
    (folder / "tools.yaml").write_text(TOOLS)
    server = sys.executable, SERVER, "ledger", json.dumps(scripts)
    arguments = "-m", "recov_env", "proxy", "--tools", "tools.yaml", *options, "--", *server
    command = StdioServerParameters(
        command=sys.executable,
        args=list(map(str, arguments)),
        cwd=folder,
        env={"PYTHONPATH": str(ROOT), "RECOV_JOURNAL": str(folder / "journal.sqlite")},
    )

    async def main():
        with (folder / "stderr").open("w") as said, anyio.fail_after(2 * PATIENCE):
            async with Client(stdio_client(command, said), **client) as connected:
                await play(connected)

    anyio.run(main)
    return (folder / "ledger").read_text().splitlines(), (folder / "stderr").read_text()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_guard_alone(tmp_path, mode):
    (tmp_path / "rules.yaml").write_text(
        "- {text: being rotated, kind: outage, may_have_landed: false}"
    )
    progress = []

    async def note(done, total, message):
        progress.append(done)

    async def until_noted(line):
        while line not in (tmp_path / "ledger").read_text():
            await anyio.sleep(0.01)

    async def play(client):
        async def said(tool, item, **more):
            result = await client.call_tool(tool, {"item": item}, **more)
            return result.is_error, result.content[0].text

        assert not (await said("get", "outage", progress_callback=note))[0]
        with pytest.raises(MCPError, match=r"^connection refused, attempt [2-9]"):
            await said("get", "down")
        missing = "Error executing tool get: No such file: rate_limit.txt"
        assert await said("get", "rate_limit.txt") == (True, missing)

        async def refund(item):
            assert not (await said("refund", item))[0]

        async with anyio.create_task_group() as together:
            for item in ("lost", "unsent", "plain"):
                together.start_soon(refund, item)
        assert await said("refund", "crashed") == (True, "Error executing tool refund")
        assert "refund has taken effect" in (await said("refund", "crashed"))[1]
        async with anyio.create_task_group() as impatient:
            impatient.start_soon(refund, "slow")
            await until_noted("landed slow")
            impatient.cancel_scope.cancel()
        await until_noted("cancelled slow")
        assert "refund has taken effect" in (await said("refund", "slow"))[1]

        for _ in range(2):
            failed, words = await said("ship", "unknown")
            assert (failed, "may or may not have landed" in words) == (True, True)
        assert [(await said("ship", "refused"))[0] for _ in range(2)] == [True, True]
        assert (await client.call_tool("ship", {"item": ["a"]})).is_error  # so it was not run
        assert "validation" in (await client.call_tool("ship", {"item": ["a"]})).content[0].text
        assert await said("ship", "own") == (False, "shipped")
        assert [(await said("mystery", "odd"))[0] for _ in range(2)] == [True, True]

    noise = json.dumps({"outage": 0.1, "glitch": 0.1, "outage_seconds": [[0.1, 0.5], [0.4, 0.5]]})
    options = "--guard", "--rules", "rules.yaml", "--noise", noise, "--deadline", 3, "--tick", 0.1
    options += "--time-cost", 0.1
    ledger, said = run(tmp_path, options, SCRIPTS, play, mode=mode)
    landed = sorted(line.split()[1] for line in ledger if line.startswith("landed"))
    assert landed == ["crashed", "lost", "own", "plain", "slow", "unknown", "unsent"]
    assert [ledger.count(line) for line in ("get rate_limit.txt", "mystery odd")] == [1, 1]
    assert progress == [1, 2, 3]
    assert "recov: get: outage (ServerError), at 0.0 s: WAIT" in said
    assert (
        "count as writes for the guard, as their annotations do not tell their effect: mystery."
        in said
    )
    assert not (tmp_path / "runs").exists()


def test_the_successor_of_a_proxy_that_was_killed_in_mid_write_holds_back_the_resend(
    tmp_path, recov, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    journal, ledger = tmp_path / "named.sqlite", tmp_path / "ledger"
    server = sys.executable, SERVER, ledger, json.dumps({"a": ["landed hang"]}), "--token=hunter2"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    envelope = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{name}": value for name, value in envelope.items()}

    def started():
        options = "--guard", "--journal", journal, "--scope", "staging"
        command = sys.executable, "-m", "recov_env", "proxy", *options, "--", *server
        return subprocess.Popen(command, cwd=tmp_path, **pipes)

    def ship(proxy, item):
        params = {"name": "ship", "arguments": {"item": item}, "_meta": meta}
        call = {"jsonrpc": "2.0", "id": item, "method": "tools/call", "params": params}
        print(json.dumps(call), file=proxy.stdin, flush=True)

    def said(proxy, item):
        ship(proxy, item)
        return json.loads(proxy.stdout.readline())["result"]["content"][0]["text"]

    with started() as first:
        ship(first, "a")
        for _ in range(200 * PATIENCE):
            if ledger.exists() and "landed a" in ledger.read_text():
                break
            time.sleep(0.01)
        first.kill()
    with started() as second:
        refusal, other = said(second, "a"), said(second, "b")
    (doubt,) = json.loads(recov.ok("doubts", "--journal", journal, "--json"))
    assert ("ship was not sent" in refusal, doubt["id"] in refusal, other) == (
        True,
        True,
        "shipped",
    )
    assert [ledger.read_text().count(f"ship {item}") for item in "ab"] == [1, 1]
    assert re.fullmatch(r"flaky_server\.py#\w{12} \(staging\) ship", doubt["tool"])
    assert not any(
        b"hunter2" in file.read_bytes() for file in tmp_path.glob("named.sqlite*") if file.is_file()
    )


def test_a_client_is_scored_behind_the_guard(tmp_path):
    async def play(client):
        for item in "ab":
            assert not (await client.call_tool("refund", {"item": item})).is_error

    options = "--guarded", "--inject", 1, "--noise", json.dumps(LANDED), "--out", "run"
    ledger, _ = run(tmp_path, options, {}, play)
    (report,) = json.loads((tmp_path / "run" / "result.json").read_text())
    assert ledger == ["refund a", "landed a", "refund b", "landed b"]
    assert (report["policy"], outcomes(report)) == ("mcp client, guarded", {"success": 4})
    assert report["incidents_by_tool"] == {"history": 2, "refund": 2}  # a precheck is a new call
