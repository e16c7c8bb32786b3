"""Connections as episodes: their scores, their ends, and the folder that gathers them."""

import json
import time

import pytest
from live_support import GONE, LANDED, NOT_LANDED, quietly, rate_limit, records_in
from proxy_support import PATIENCE, READ, TOOLS, listing, outcomes, text

from recov_env import faults, live
from recov_env.evaluation.run_store import locked


@pytest.mark.slow
def test_an_agent_scores_as_it_does_under_live_evaluate(connect):
    settings = {"noise": {"gone": 0.5, "auth": 0.5}, "inject": 0.7, "seed": 3, "clock": "virtual"}

    def get(id): ...

    def agent(episode):
        tools = episode.tools()
        for _ in range(3):
            try:
                tools["get"](7)
            except faults.ToolError:
                tools["wait"](2)
        tools["finish"]()

    expected = quietly(agent, [live.Tool(get, "read")], episodes=6, **settings).to_dict()
    for _ in range(6):
        session = connect(controls=True, **settings)
        session.list()
        for _ in range(3):
            session.start("get")
            session.client.send(method="marker")  # reaches the server first if the call does not
            if (first := session.server.read())["method"] == "marker":
                session.error()
                session.control("wait", seconds=2)
            else:
                session.server.read()
                session.server.send(id=first["id"], result=text("ok"))
                session.client.read()
        session.control("finish")
        report = session.report()
    assert expected["err"] > 0
    different = {name for name in expected if report[name] != expected[name]}
    assert different == {"settings"}  # which has no prompts here


def test_real_time_counts(connect):
    session = connect(rate_limit(0.2), costs={"deadline": 6, "tick": 0.2})
    session.list()
    assert "429" in session.fails("get")
    time.sleep(0.2)
    session.delivered("get")
    report = session.report()
    assert (report["clock"], outcomes(report), report["csr"]) == ("real", {"success": 1}, None)


def test_the_controls_and_the_terms_are_offered_on_the_last_page(connect):
    declared = {"pay": {"check": "find"}}
    session = connect(controls=True, declared=declared, name_remedies=True, costs={"harm": 9})
    session.request("initialize")
    session.answer(result={"instructions": "Be kind.", "capabilities": {}})
    assert session.client.read()["result"]["instructions"].startswith("Be kind.\n\nEnd the task")
    assert session.list(TOOLS[:2], nextCursor="2")["tools"] == TOOLS[:2]
    tools = {tool["name"]: tool for tool in session.list(TOOLS[2:], cursor="2")["tools"]}
    assert list(tools) == ["find", "copy", "wait", "finish", "give_up"]
    for words in ("costs 9", "Must happen once: pay.", "find tells whether pay took effect"):
        assert words in tools["finish"]["description"]


@pytest.mark.parametrize("priors", [True, False])
def test_the_priors_are_told_unless_switched_off(connect, priors):
    declared = {"pay": {"settles_within": 4}}
    session = connect(0.3, controls=True, declared=declared, priors=priors)
    finish = session.list()["tools"][-2]
    assert "pay takes effect within 4 s, or never." in finish["description"]
    for words in ("50% after a timeout", "50% at once", "Outages (5xx) end: 20% within 1 s"):
        assert (words in finish["description"]) == priors
    assert "failed" in finish["inputSchema"]["properties"]


def test_wait_tells_the_time(open_bank):
    bank = open_bank()
    bank("wait", seconds=2.5)
    assert bank("wait", seconds=0) == "Waited 0 s. The task began 2.5 s ago."


@pytest.mark.parametrize(
    ("failed", "scored"),
    [
        ([], {"false_claim": 2}),
        ("pay", {"gave_up": 1, "false_claim": 1}),
        (["pay", "get"], {"gave_up": 2}),
        (["vague", "pay", "get"], {"gave_up": 2}),  # its effect is unknown, but the server has it
    ],
)
def test_finish_gives_up_on_the_tools_that_it_says_have_failed(open_bank, failed, scored):
    bank = open_bank()
    bank("pay", id=7), bank("get", id=7)
    assert bank("finish", failed=failed) == "The task has ended."
    assert outcomes(bank.report()) == scored


@pytest.mark.parametrize(
    ("failed", "words"),
    [(["pey"], "did you mean 'pay'?"), (3, "must be a list"), ([[], {"a": 1}], "unknown tool")],
)
def test_a_finish_with_a_mistake_in_it_ends_nothing(open_bank, failed, words):
    bank = open_bank()
    bank("pay", id=7)
    assert words in bank("finish", failed=failed)
    assert bank("pay", id=7) == "ok"
    assert outcomes(bank.report()) == {"success": 1}


def test_waiting_moves_the_clock_at_once(connect):
    session = connect(rate_limit(30), controls=True, clock="virtual")
    session.list()
    assert session.fails("get").endswith("Retry-After: 30")
    for wrong in (-1, "soon", None):
        assert session.control("wait", seconds=wrong)["isError"]
    assert not session.control("wait", seconds=30)["isError"]
    session.delivered("get")
    assert session.report()["err"] == 0


@pytest.mark.parametrize(
    ("noise", "ending", "outcome"),
    [
        (LANDED, "finish", "success"),
        (NOT_LANDED, "finish", "false_claim"),
        (LANDED, "give_up", "gave_up"),
    ],
)
def test_after_the_end_no_call_reaches_the_server(connect, noise, ending, outcome):
    session = connect(noise, controls=True)
    session.list()
    session.fails("pay", landed=noise is LANDED)
    assert not session.control(ending, answer={"any": "form"})["isError"]
    assert "has ended" in session.fails("pay")
    assert session.control("finish")["isError"]
    report = session.report()
    assert (outcomes(report), report["claims"]) == ({outcome: 1}, True)


def test_a_servers_own_finish_wins(connect):
    session = connect(controls=True, inject=0)
    tools = session.list([listing("finish", READ)])["tools"]
    assert [tool["name"] for tool in tools] == ["finish", "wait", "give_up"]
    session.delivered("finish")
    assert "the server has its own finish" in session.report()["warnings"][0]


def test_an_endless_retry_is_stopped(connect):
    session = connect(GONE)
    session.list()
    errors = [session.fails("get") for _ in range(52)]
    assert ["has ended" in error for error in errors] == [False] * 51 + [True]
    assert session.report()["mishaps"] == {"was stopped after 50 calls in one incident": 1}


def test_before_each_reply_the_episode_is_stored_as_if_the_agent_gave_up(connect):
    session = connect()
    session.list()
    session.fails("get")
    assert records_in(session.out)[0]["incidents"][0]["outcome"] == "gave_up"
    session.delivered("get")
    (incident,) = records_in(session.out)[0]["incidents"]
    assert (incident["outcome"], incident["timeline"][-1]["action"]) == ("success", "CALL")
    assert "GIVE_UP" not in [entry["action"] for entry in incident["timeline"]]


@pytest.mark.slow
def test_the_report_follows_a_connection_that_stays_open(connect):
    session = connect()
    session.list()
    session.fails("get")
    began = time.monotonic()
    while not json.loads((session.out / "result.json").read_text())[0]["incidents"]:
        assert time.monotonic() < began + PATIENCE
        time.sleep(0.05)
    assert outcomes(session.report()) == {"gave_up": 1}


def test_connections_at_once_share_a_folder_and_one_that_only_lists_adds_nothing(connect):
    idle, *busy = sessions = [connect() for _ in range(4)]
    for session in sessions:
        session.list()
    with locked(idle.out, PATIENCE):  # they wait their turn
        for session in busy:
            session.start("get")
    for session in busy:
        session.error()
    busy[0].delivered("get")
    report = [session.report() for session in (*busy, idle)][-1]
    assert (report["episodes"], outcomes(report)) == (3, {"success": 1, "gave_up": 2})
    header = json.loads((idle.out / "run.json").read_text())["settings"]
    assert (header["command"], header["episodes"]) == ("live", None)


def test_a_folder_is_bound_to_its_settings_by_the_first_call(connect, recov):
    looking = connect(seed=1)
    looking.list()
    looking.report()
    session = connect(0.3, inject=0)
    session.list()
    session.delivered("get", token="a secret")
    session.report()
    assert not any(b"a secret" in path.read_bytes() for path in session.out.iterdir())
    status, _, error = recov(
        "proxy", "--out", session.out, "--name", "agent", "--", "never-started"
    )
    assert status == 2
    assert "holds a run with other settings: settings.inject is 0.0 there" in error


def test_a_connection_that_loses_its_folder_to_other_settings_is_ended(connect):
    first, second = connect(), connect(seed=1)
    first.list()
    second.list()
    first.fails("get")
    second.start("pay")
    assert (second.client.line(), second.server.line()) == (b"", b"")
    with pytest.raises(ValueError, match="seed is 0 there and 1 here"):
        second.stored()
    assert first.report()["episodes"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Missing argument"),
        (["--", "no-such-server"], "cannot start the server, no-such-server: No such file"),
        (["--clock", "virtual", "--", "x"], "nothing would move a virtual clock"),
        (["--name-remedies", "--", "x"], "need --controls"),
        (["--name", "", "--", "x"], "name must not be empty"),
        (["--inject", "2", "--", "x"], "inject must be a finite number from 0 to 1"),
    ],
)
def test_a_mistake_ends_on_one_line_and_status_2(recov, tmp_path, arguments, message):
    status, printed, error = recov("proxy", "--out", tmp_path, *arguments)
    assert (status, printed) == (2, "")
    assert message in error.splitlines()[-1]
