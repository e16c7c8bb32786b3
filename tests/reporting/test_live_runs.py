"""Live runs in a report: names, leaderboards, differences and incidents."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from browser import in_browser
from hypothesis import given
from hypothesis import strategies as st
from live_support import quietly
from support import EXAMPLES, wandb_history

from recov_env import compare, evaluate, live
from recov_env.reporting import entries
from recov_env.reporting.entries import distinct_names
from recov_env.reporting.report_data import gather

HOSTILE = "=<script>console.error('ran')</script>$\\frac{$\u202e_ci"


def play(out, waits=(1, 2), tool="get", effect="read", **arguments):
    def function():
        return "ok"

    def agent(episode):
        for seconds in () if waits is None else (0, *waits):
            episode.sleep(seconds)
            if not str(episode.tools(errors="return")[tool]()).startswith("Error"):
                return True
        return False

    function.__name__ = tool
    usual = {"episodes": 20, "inject": 1, "claims_success": bool, "name": "agent", "out": out}
    return quietly(agent, [live.Tool(function, effect)], **usual | arguments)


@pytest.mark.slow
def test_only_like_runs_are_ranked_together_and_each_has_its_own_name(tmp_path):
    runs = {
        "a": {},
        "eager": {"waits": [0]},
        "harm": {"harm": 1},
        "silent": {"claims_success": None},
        "tool": {"tool": "put"},
        "write": {"effect": "write"},
    }
    for name, arguments in runs.items():
        play(tmp_path / name, **arguments)
    evaluate("oracle", tasks=EXAMPLES / "tasks-v1.jsonl", exact=True, out=tmp_path / "plan")
    boards = gather([tmp_path, tmp_path / "plan" / ".." / "a"]).boards
    names = {board.title: [row["policy"] for row in board.rows] for board in boards}
    assert names.pop(boards[-1].title) == ["oracle"]
    assert names == {
        "Live: get; noise 0.3, inject 1": ["agent (a)", "agent (eager)"],
        "Live: get; noise 0.3, inject 1, harm 1": ["agent (harm)"],
        "Live: get; noise 0.3, inject 1, claims left out": ["agent (silent)"],
        "Live: put; noise 0.3, inject 1": ["agent (tool)"],
        "Live: get; noise 0.3, inject 1 (2)": ["agent (write)"],
    }


def test_each_is_paired_with_the_best_on_the_same_episodes_or_is_told_why_not(tmp_path):
    play(tmp_path / "best", [1, 4, 10], seed=1, name="best")
    worse, worst = (play(tmp_path / n, w, name=n) for n, w in (("worse", [0]), ("worst", [])))
    refused, gap = gather([tmp_path]).to_dict()["live_differences"]
    assert (refused["policy"], refused["other"]) == ("worse", "best")
    assert "seed is 0 in one and 1 in another" in refused["refused"]
    assert gap.items() >= compare(worst, worse).to_dict().items()


def test_runs_with_a_plan_are_paired_too(tmp_path):
    tasks = EXAMPLES / "tasks-v1.jsonl"
    names = "retry", "oracle"
    retry, oracle = (evaluate(n, tasks=tasks, episodes=150, out=tmp_path / n) for n in names)
    (gap,) = gather([tmp_path]).to_dict()["differences"]
    assert gap["err_ci"] == pytest.approx(compare(retry, oracle).err_ci)


@pytest.mark.slow
def test_incidents_account_for_all_regret_and_a_long_timeline_keeps_its_own(tmp_path):
    report = play(tmp_path, [0, 0, 1] * 12)
    (entry,) = gather([tmp_path]).entries
    assert sum(each.total for each in entry.incidents) == pytest.approx(20 * report.err)
    assert max(each.times for each in entry.incidents) > 1
    longest = max(entry.incidents, key=lambda each: len(each.timeline))
    steps = entries.shortened(longest.timeline)
    assert len(longest.timeline) > len(steps) == 16
    assert (steps[0].what, steps[-1].what) == ("CALL × 2", "GIVE_UP")
    assert sum(step.regret for step in steps) == pytest.approx(longest.regret)


names = st.sampled_from(["a", "a (2)", "a (x)", "b"])
folders = st.sampled_from(["x", "y", "p/x", "q/x", "q/p/x", "2"]).map(Path)


@given(st.lists(st.tuples(names, folders), min_size=1, max_size=8))
def test_names_are_distinct_and_begin_as_they_did(pairs):
    before, places = zip(*pairs, strict=True)
    after = distinct_names(before, places)
    assert len(set(after)) == len(after)
    assert all(map(str.startswith, after, before))


@pytest.mark.slow
def test_the_page_and_its_exports(recov, tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "_MOST_EACH", 4)
    reports = [
        play(tmp_path / "runs" / name, waits, HOSTILE, episodes=60)
        for name, waits in (("v1", [1, 2]), ("v2", [0]), ("v3", None))
    ]
    assert recov("report", tmp_path / "runs", "--out", tmp_path / "a.html", "--wandb")[0] == 0
    dom, console = in_browser(tmp_path / "a.html", tmp_path)
    assert (console, "<script" in dom, "\u202e" in dom) == ([], False, False)
    assert "=&lt;script&gt;console.error('ran')" in dom
    sections = ["leaderboard", "differences", "tools", "faults", "mistakes", "incidents"]
    assert re.findall(r'<h2 id="(\w+)"', dom) == sections
    assert (dom.count("<caption>The oracle"), dom.count("Left out: ")) == (8, 2)
    for text in ("agent (v2)", "Not compared: there is no tool", reports[2].warnings[0]):
        assert text in dom

    files = tmp_path / "a-files"
    with (files / "live_incidents.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["policy"] == "agent (v2)"]
    assert {row["tool"] for row in rows} == {f"'{HOSTILE}"}
    total = sum(int(row["times"]) * float(row["regret"]) for row in rows)
    assert total == pytest.approx(60 * reports[1].err)
    exported = json.loads((files / "results.json").read_text())
    assert [row["err"] for row in exported["live_reports"]] == [each.err for each in reports]
    logged = {key.split(".")[0] for row in wandb_history(files) for key in row}
    tables = {f"tables/live_{name}" for name in ("leaderboard", "differences", "tools")}
    assert tables | {"figures/tools-1"} <= logged


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_stated_calls_rank_by_payoff_and_never_share_a_board_with_plain_tools(tmp_path):
    def get(item: int):
        return "ok"

    def reading(count, waits):
        def agent(episode):
            call = episode.tools(errors="return")["get"]
            tries = ((episode.sleep(s) or call(n) for s in waits) for n in range(count))
            return sum("ok" in each for each in tries) == 4

        return agent

    tools = [live.Tool(get, "read")]
    task = live.Task("", tools, calls=[("get", {"item": n}) for n in range(4)])
    agents = {"idle": reading(0, []), "one": reading(1, [0, 1, 4, 25]), "all": reading(4, [0])}
    for name, agent in agents.items():
        quietly(agent, task, episodes=40, claims_success=bool, name=name, out=tmp_path / name)
    quietly(agents["all"], tools, episodes=40, claims_success=bool, out=tmp_path / "plain")
    boards = {board.ranked_by: board for board in gather([tmp_path]).boards}
    every, one, idle = boards["payoff"].rows
    assert [row["policy"] for row in (every, one, idle)] == ["all", "one", "idle"]
    assert (one["err"] < every["err"], len(boards["err"].rows)) == (True, 1)
    assert boards["payoff"].differences[-1]["payoff"] == pytest.approx(-every["payoff"])


def test_runs_scored_by_other_rules_never_share_a_board(tmp_path):
    play(tmp_path / "new")
    header = shutil.copytree(tmp_path / "new", tmp_path / "old") / "run.json"
    header.write_text(header.read_text().replace("ToolIncident-v1", "ToolIncident-v0"))
    assert [board.title for board in gather([tmp_path]).boards] == [
        "Live: get; noise 0.3, inject 1",
        "Live: get; noise 0.3, inject 1, scored by version 0 of the incident rules",
    ]


@pytest.mark.slow
def test_extra_writes_are_shown_by_tool_and_no_tool_names_a_column(recov, tmp_path):
    def send(to, **more):
        return "ok"

    def get():
        return "ok"

    def get_cached():
        return "ok"

    def agent(episode):
        call = episode.tools(errors="return")
        call["get_cached"]()
        for text in ("one two three four", "one two three four", "five six seven eight"):
            call[HOSTILE]("ann", **{f"{HOSTILE}text": text})

    send.__name__ = HOSTILE
    tools = [live.Tool(send, "write"), live.Tool(get, "read", fallback=get_cached)]
    noise = {"timeout": 0.5, "landed": 1, "tools": {"get": {"timeout": 0}}}
    report = quietly(agent, tools, episodes=30, noise=noise, name=HOSTILE, out=tmp_path / "run")
    assert min(report.duplicates, report.undecided, report.regret_by_tool["get"]) > 0
    assert recov("report", tmp_path / "run", "--out", tmp_path / "a.html", "--wandb")[0] == 0

    files = tmp_path / "a-files"
    columns = {name for path in files.glob("*.csv") for name in table(path)[0]}
    assert [name for name in columns if "script" in name or name.endswith(".get")] == []
    (row,) = table(files / "live_leaderboard.csv")
    counts = [str(report.duplicates), str(report.undecided)]
    assert [row[key] for key in ("duplicates", "undecided", "tsr", "payoff")] == [*counts, "", ""]
    by_tool = {row["tool"]: row for row in table(files / "live_tools.csv")}
    named = [
        by_tool[f"'{HOSTILE}"][key] for key in ("duplicates", "undecided", "undecided_arguments")
    ]
    assert (named, by_tool["get"]["incidents"]) == ([*counts, f"'{HOSTILE}text"], "0")
    (logged,) = files.glob("wandb/offline-*/files/media/table/tables/live_leaderboard_*")
    assert json.loads(logged.read_text())["columns"] == list(row)

    dom, console = in_browser(tmp_path / "a.html", tmp_path)
    assert (console, "<script" in dom, "\u202e" in dom) == ([], False, False)
    leaderboard, _, writes = dom.partition('<h2 id="writes">')
    assert all(
        f"<th>{key}</th>" in leaderboard for key in ("duplicates", "undecided", "TSR", "payoff")
    )
    row = r"_ci</td>\s*<td>{}</td><td>0</td><td>{}</td><td[^>]*>=&lt;script.*_citext</td>"
    assert re.search(row.format(*counts), writes)
