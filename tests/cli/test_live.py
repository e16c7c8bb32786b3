"""`recov live`."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from live_support import quietly
from rich.console import Console
from shop_files import CLAIMS, TOOLS, doing, refund_shop, retrying

from recov_env.cli import results

pytestmark = pytest.mark.filterwarnings("always::UserWarning")

FEW = "--episodes", 30, "--inject", 1, "--clock", "virtual"
LOGGED = "import os\nwith open('loads', 'a') as log:\n    print(os.getpid(), file=log)\n"


def test_json_is_what_live_evaluate_gives_and_nothing_else(recov, write):
    write(shop=TOOLS + CLAIMS + "prompts = ['a']", slow=retrying(first="print(1)"))
    write(fast=retrying([0, 0]))
    costs = "--seed", 3, "--deadline", 20, "--harm", 2, "--prompt", "b", "--prompt", "c"
    status, printed, _ = recov(
        "live", "slow.py", "fast.py", "--tools", "shop.py", *FEW, *costs, "--json"
    )
    slow, fast = json.loads(printed)
    same = {"episodes": 30, "inject": 1, "seed": 3, "deadline": 20, "harm": 2}
    tools = runpy.run_path("shop.py")["tools"]
    expected = quietly("slow.py", tools, prompts=["b", "c"], claims_success=bool, **same)
    assert (status, slow) == (0, expected.to_dict())
    assert fast["versus_first"]["err"] == pytest.approx(fast["err"] - slow["err"])


def test_it_ends_on_the_table_where_names_stay_text_and_null_is_a_dash(recov, write):
    write(shop=TOOLS + retrying(), idle="def agent(episode): pass")
    names = "--name", "[bold]\x1b", "--name", "idle"
    status, printed, notes = recov("live", "shop.py", "idle.py", "--tools", "shop.py", *FEW, *names)
    *_, first, second = printed.strip().splitlines()
    assert (status, first.split()[0], first.split()[-3:]) == (0, "[bold]\\x1b", ["-", "0", "0"])
    assert second.split() == ["idle", "-", "-", "0", "-", "-", "0", "0"]
    assert "by tool: get_order 0." in printed
    assert "so there is no err (idle)" in notes


def test_a_narrow_terminal_cuts_no_name_and_no_number(recov, write, monkeypatch):
    monkeypatch.setattr(results, "open_console", lambda: Console(width=80, markup=False))
    agent = doing("call('refund', 7), call('refund', 7)", "return 1 / (int(episode.prompt) % 9)")
    write(shop=refund_shop(states_calls=True), agent=agent)
    command = "live", "agent.py", "--tools", "shop.py", *FEW, "--name", "support-agent-2024-07-18"
    (row,), printed = json.loads(recov.ok(*command, "--json")), recov.ok(*command)
    lines = [line.split() for line in printed.splitlines() if line.startswith(f" {row['policy']} ")]
    counts = row["duplicates"], row["undecided"], sum(row["mishaps"].values())
    assert lines[0][1] == f"{row['err']:.4f}"
    assert lines[1][1:] == [f"{row['tsr']:.3f}", f"{row['payoff']:.3f}", *map(str, counts)]
    assert f"duplicates: refund {row['duplicates']}" in printed
    assert "…" not in printed


def test_agents_that_cannot_be_compared_are_still_printed(recov, write):
    write(shop=TOOLS + retrying(), honest=retrying(last="episode.tools()['give_up']()"))
    status, printed, notes = recov(
        "live", "shop.py", "honest.py", "--tools", "shop.py", *FEW, "--json"
    )
    rows = json.loads(printed)
    assert (status, [row["claims"] for row in rows]) == (0, [False, True])
    assert rows[1]["versus_first"] is None
    assert "honest.py is not compared with shop.py: the err of shop.py leaves claims out" in notes


def test_a_file_with_both_is_run_once_and_a_run_is_bound_to_it(recov, write):
    write(shop=LOGGED + TOOLS + retrying(), other=retrying())
    assert recov("live", "./shop.py", "--tools", Path("shop.py").resolve(), *FEW)[0] == 0
    assert len(Path("loads").read_text().split()) == 1

    command = "live", "other.py", "--tools", "shop.py", *FEW, "--out", "run"
    status, printed, _ = recov(*command)
    assert (status, recov(*command)[:2]) == (0, (2, ""))
    assert recov(*command, "--resume")[:2] == (0, printed)
    write(shop=TOOLS.replace('"id"', '"number"'))
    status, _, error = recov(*command, "--resume")
    assert (status, "tools is 'python file" in error) == (2, True)


def test_an_agent_that_imports_the_tools_file_catches_its_errors(recov, write):
    shop = TOOLS.replace('"read"', '"read", errors=ShopError')
    agent = retrying().replace("faults.ToolError", "shop.ShopError")
    write(shop="class ShopError(Exception): pass\n" + shop, agent="import shop\n" + agent)
    (row,) = json.loads(recov.ok("live", "agent.py", "--tools", "shop.py", *FEW, "--json"))
    assert (row["incidents"], row["mishaps"]) == (30, {})


def test_a_tools_file_hides_no_other_module(recov, write):
    write(colorsys=TOOLS + retrying(first="from colorsys import rgb_to_hsv"))
    assert recov("live", "colorsys.py", "--tools", "colorsys.py", *FEW)[0] == 0


@pytest.mark.slow
def test_workers_run_the_file_once_each_and_programs_stay_out_of_the_json(recov, write):
    noisy = retrying(first="os.system('echo noise')")
    write(shop=LOGGED + TOOLS + noisy + "claims_success = lambda answer: bool(answer)")
    command = "live", "shop.py", "--tools", "shop.py", *map(str, FEW), "--json"
    alone, shared = (
        subprocess.run(
            [sys.executable, "-m", "recov_env", *command, *more], capture_output=True, check=True
        )
        for more in ([], ["--workers", "2"])
    )
    assert json.loads(shared.stdout) == json.loads(alone.stdout)
    processes = Path("loads").read_text().split()
    assert len(set(processes)) == len(processes) > 2


@pytest.mark.parametrize(
    ("source", "more", "message"),
    [
        ("", [], "shop.py must define `tools`"),
        ("tools = [len]", [], "shop.py: TypeError: tools must each be a live.Tool"),
        ("def tools():\n    1 / 0", [], "shop.py, line 2: ZeroDivisionError"),
        ("import sys; sys.exit(0)", [], "called sys.exit(0)"),
        (TOOLS + "prompts = 7", [], "prompts must be"),
        (TOOLS + "claims_success = True", [], "claims_success must be a function"),
        (TOOLS + "claims_success = lambda answer: 1 / 0", [], "line 8: ZeroDivisionError"),
        (TOOLS, ["--tools", "shopp.py"], "no file of tools at shopp.py"),
        (TOOLS, ["--split", "train"], "--split is for a suite"),
        (TOOLS, ["--name", "a", "--name", "b"], "one --name for each agent"),
        (TOOLS, ["--clock", "wall"], "clock must be one of"),
        (TOOLS, ["--tick", "7"], "a whole number of ticks"),
        (TOOLS, ["--max-err", "nan"], "max_err must be a finite number"),
        (TOOLS, ["oracle"], "must know which calls to make"),
        (TOOLS, ["--max-duplicates", "-1"], "max_duplicates must be"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(recov, write, source, more, message):
    write(shop=source, agent=retrying())
    status, printed, error = recov("live", "agent.py", "--tools", "shop.py", *more)
    assert (status, printed, error.count("\n")) == (2, "", 1)
    assert message in error


@pytest.mark.slow
def test_a_suite_is_gated_and_reported(recov, tmp_path):
    suite = "--tools", "workflows", "--split", "train", "--episodes", 40
    status, printed, _ = recov("live", "oracle", *suite, "--max-err", 0, "--out", tmp_path / "run")
    assert (status, "on the suite workflows" in printed, "TSR" in printed) == (0, True, True)
    assert recov("live", "retry", *suite, "--baseline", tmp_path / "run")[0] == 1
    assert recov("report", tmp_path / "run", "--out", tmp_path / "a.html")[0] == 0
    assert "Live: workflows, train split" in (tmp_path / "a.html").read_text("utf-8")
