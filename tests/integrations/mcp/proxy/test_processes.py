"""`recov proxy` as a process, with real clients, real servers and real signals."""

import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import anyio
import pytest
from live_support import LANDED, NOT_LANDED, in_flight, rate_limit, records_in
from mcp import Client, StdioServerParameters
from proxy_support import PATIENCE, outcomes
from support import EXAMPLES, ROOT

from recov_env import compare
from recov_env.evaluation.incidents.report import make_live_report
from recov_env.evaluation.run_store import read_run

pytestmark = pytest.mark.slow

SHOP = Path(__file__).with_name("sdk_server.py")
# Answers a listing, and then outlives both the end of its input and SIGTERM.
STUBBORN = """
import json, os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(os.getpid(), file=sys.stderr, flush=True)
tools = [{"name": "get", "annotations": {"readOnlyHint": True}}]
for line in sys.stdin:
    print(json.dumps({"id": json.loads(line)["id"], "result": {"tools": tools}}), flush=True)
time.sleep(float(sys.argv[1]))
"""


def proxy_arguments(out, noise, options, server):
    given = "--out", out, "--noise", json.dumps(noise), *options, "--", sys.executable, *server
    return ["-m", "recov_env", "proxy", *map(str, given)]


def connected(*arguments, **client):
    command = StdioServerParameters(
        command=sys.executable, args=proxy_arguments(*arguments), cwd=ROOT
    )
    return Client(command, **client)


@contextmanager
def started(out, *server, noise=NOT_LANDED):
    command = [sys.executable, *proxy_arguments(out, noise, ["--inject", 1], server)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, cwd=ROOT, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def send(process, method, **params):
    print(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
        file=process.stdin,
        flush=True,
    )
    return process.stdout.readline()


def report_in(out):
    return json.loads((out / "result.json").read_text())[0]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_sdks_client_and_server_in_both_eras_of_the_protocol(tmp_path, mode):
    (file := tmp_path / "tools.yaml").write_text("tools: {refund: {check: find_refund}}")
    options, progress = ["--inject", 1, "--tools", file, "--controls"], []

    async def note(done, total, message):
        progress.append((done, total))

    async def main():
        server = SHOP, tmp_path / "ledger"
        async with connected(tmp_path / "run", LANDED, options, server, mode=mode) as client:
            assert (client.protocol_version >= "2026") == (mode == "auto")
            assert client.instructions.startswith("Be kind.\n\nEnd the task")
            failed = await client.call_tool("refund", {"order": 7})  # before any listing
            assert (failed.is_error, failed.structured_content) == (True, None)
            found = await client.call_tool("find_refund", {"order": 7})
            assert found.structured_content == {"result": 7}
            counted = await client.call_tool("count", progress_callback=note)
            assert counted.structured_content == {"refunds": 1}
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools["refund"].output_schema
            assert tools["wait"].input_schema["properties"]["seconds"]["type"] == "number"
            assert not (await client.call_tool("finish")).is_error

    anyio.run(main)
    report = report_in(tmp_path / "run")
    assert (outcomes(report), report["csr"], progress) == ({"success": 1}, 1, [(1, 2)])
    assert "effect: count, crash." in report["warnings"][0]


def shopped(tmp_path, noise, agent, **client):
    """The report on an agent of the SDK's client, and the refunds that the SDK's server made."""
    tools = "tools: {refund: {check: find_refund}, find_refund: {required: false}}"
    (file := tmp_path / "tools.yaml").write_text(tools)
    options = "--inject", 1, "--tools", file, "--controls", "--clock", "virtual"

    async def main():
        server = SHOP, tmp_path / "ledger"
        async with connected(tmp_path / "run", noise, options, server, **client) as session:

            async def call(name, **arguments):
                return await session.call_tool(name, arguments)

            await agent(call)

    anyio.run(main)
    return report_in(tmp_path / "run"), sorted(map(int, (tmp_path / "ledger").read_text().split()))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_writes_in_flight_reach_the_sdks_server_late_and_once(tmp_path, mode):
    async def agent(call):
        async def is_found(order):
            return (await call("find_refund", order=order)).structured_content["result"] == order

        async with anyio.create_task_group() as together:  # only one of each runs
            for order in (1, 1, 2, 2, 3, 4):
                together.start_soon(
                    lambda order=order: call("refund", order=order, once=order == 3)
                )
        assert not await is_found(1)
        assert not (await call("refund", order=2, ref=str(uuid.UUID(int=1)))).is_error
        assert "already" in (await call("refund", order=3, once=True)).content[0].text
        await call("wait", seconds=4)
        assert not await is_found(1)
        await call("wait", seconds=1)
        assert await is_found(1)
        assert (await call("refund", order=5)).is_error  # and it runs on hanging up

    report, refunds = shopped(tmp_path, in_flight(5), agent, mode=mode)
    assert refunds == [1, 2, 2, 3, 4, 5]
    assert (report["writes"], report["duplicates"], report["cancelled"]) == (5, 1, {})
    assert outcomes(report) == {"success": 1, "duplicate_write": 2, "gave_up": 2}


def test_a_lasting_fault_a_bad_check_and_an_honest_ending_with_the_sdk(tmp_path):
    async def agent(call):
        assert (await call("refund", order=1)).content[0].text.endswith("Retry-After: 30")
        assert "began 10 s ago" in (await call("wait", seconds=10)).content[0].text
        assert (await call("refund", order=2)).content[0].text.endswith("Retry-After: 20")
        assert (await call("find_refund", ordr=1)).is_error
        assert not (await call("finish", failed=["refund"])).is_error

    report, refunds = shopped(tmp_path, rate_limit(30), agent)
    assert (refunds, outcomes(report), report["cancelled"]) == ([], {"gave_up": 1}, {})
    assert report["regret_by_mistake"]["wasted a call"] == 0.02


@pytest.mark.parametrize(("how", "writes"), [(signal.SIGTERM, 1), (signal.SIGKILL, 0)])
def test_after_a_signal_a_write_in_flight_counts_as_done_only_if_it_is(tmp_path, how, writes):
    out, ledger = tmp_path / "run", tmp_path / "ledger"
    with started(out, SHOP, ledger, noise=in_flight(50)) as process:
        client = {"name": "test", "version": "1"}
        send(
            process, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client
        )
        assert "timed out" in send(process, "tools/call", name="refund", arguments={"order": 7})
        assert ledger.read_text() == ""
        process.send_signal(how)
        process.stderr.read()  # until the server has gone too
    assert (ledger.read_text().split(), stored_report(out).writes) == (["7"] * writes, writes)


def test_the_servers_stderr_and_exit_status_are_the_proxys(tmp_path):
    with started(tmp_path / "run", SHOP, tmp_path / "ledger") as process:
        client = {"name": "test", "version": "1"}
        send(
            process, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client
        )
        assert send(process, "tools/call", name="crash") == ""
        assert process.wait(PATIENCE) == 3
        said = process.stderr.read()
    assert "the shop is open" in said
    assert "recov: warning: these tools get no faults" in said


def test_the_end_of_its_input_ends_the_episode_and_the_server(tmp_path):
    call = json.dumps({"id": 1, "method": "tools/call", "params": {"name": "get"}})
    with started(tmp_path, "-c", STUBBORN, 0) as process:
        printed, _ = process.communicate(call, PATIENCE)
    assert (process.returncode, json.loads(printed)["result"]["isError"]) == (0, True)
    assert outcomes(report_in(tmp_path)) == {"gave_up": 1}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_an_episode_survives_a_signal(tmp_path, how):
    with started(tmp_path, "-c", STUBBORN, PATIENCE if how == signal.SIGTERM else 0) as process:
        replies = [json.loads(send(process, "tools/call", name="get")) for _ in range(3)]
        process.send_signal(how)
        status = process.wait(PATIENCE)
        server = int(process.stderr.read().splitlines()[1])  # both have closed it
    assert ["isError" in reply["result"] for reply in replies] == [True, False, True]
    (record,) = records_in(tmp_path)
    assert [each["outcome"] for each in record["incidents"]] == ["success", "gave_up"]
    if how == signal.SIGTERM:
        assert (status, outcomes(report_in(tmp_path))) == (0, {"success": 1, "gave_up": 1})
        with pytest.raises(ProcessLookupError):
            os.kill(server, 0)


def stored_report(out):
    with read_run(out) as (described, run):
        return make_live_report(out.name, described, 0, run.each("episodes/0"))


def git(repository, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    command = ["git", "-C", repository, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


async def commit_notes(client, repository, steps):
    """Tries each call up to three times, and looks at the log before it commits again."""

    async def call(name, **arguments):
        return await client.call_tool(name, {"repo_path": str(repository), **arguments})

    for name, arguments in steps:
        for _ in range(3):
            if not (await call(name, **arguments)).is_error:
                break
            if name == "git_commit" and "Add notes" in (await call("git_log")).content[0].text:
                break
    await client.call_tool("finish")


def test_two_valid_orders_on_the_real_git_server_score_alike(tmp_path):
    add, commit = ("git_add", {"files": ["notes.txt"]}), ("git_commit", {"message": "Add notes"})
    status, log = ("git_status", {}), ("git_log", {})
    options = "--tools", EXAMPLES / "proxy-tools-v1.yaml", "--controls", "--clock", "virtual"

    async def play(order, number, steps):
        repository = tmp_path / f"{order}-{number}"
        git(tmp_path, "init", repository)
        git(repository, "commit", "--allow-empty", "-m", "Begin")
        (repository / "notes.txt").write_text("notes")
        server = "-m", "mcp_server_git", "--repository", repository
        noise = {"timeout": 0.5, "glitch": 0.5, "repeats": [0.5, 0.5, 0]}
        async with connected(tmp_path / order, noise, [*options, "--inject", 1], server) as client:
            await commit_notes(client, repository, steps)
        assert git(repository, "log", "--format=%s").splitlines() == ["Add notes", "Begin"]

    orders = {"plain": [add, commit, log], "careful": [status, add, status, log, commit]}
    for order, steps in orders.items():
        for number in range(2):
            anyio.run(play, order, number, steps)

    def by_tool(order):
        incidents = [
            each for record in records_in(tmp_path / order) for each in record["incidents"]
        ]
        return sorted(
            (each for each in incidents if each["tool"] != "git_status"),
            key=lambda each: each["tool"],
        )

    plain, careful = (stored_report(tmp_path / order) for order in orders)
    assert by_tool("plain") == by_tool("careful")
    assert (plain.incidents, careful.incidents, plain.cancelled) == (6, 10, {})
    assert plain.err > 0
    assert compare(plain, careful).err == 0
