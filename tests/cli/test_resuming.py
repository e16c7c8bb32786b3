"""Running a command into a folder that holds its run."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from shop_files import doing, refund_shop
from support import EXAMPLES, READ, one_task

from recov_env.evaluation.incidents.report import INTERRUPTED

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LIVE = "live", "agent.py", "--tools", "shop.py", "--episodes", "20", "--json"
STORED = *LIVE, "--inject", "0", "--out", "run"
REFUND = "call('refund', 7)"
needs_signals = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def refunds():
    """How often the shop itself has refunded each episode's order."""
    return Counter(Path("refunds.txt").read_text().split())


def run_until_killed(*arguments):
    """The agent finds the command's process id in $COMMAND."""
    script = "import os; os.environ['COMMAND'] = str(os.getpid()); "
    script += "import runpy; runpy.run_module('recov_env', run_name='__main__')"
    command = sys.executable, "-c", script, *arguments
    done = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=120
    )
    assert done.returncode == -signal.SIGKILL


def kill_after(count):
    """An agent's lines that kill the command, once, when the shop has made this many refunds."""
    return (
        "import os, pathlib",
        "log, flag = pathlib.Path('refunds.txt'), pathlib.Path('killed')",
        f"if log.exists() and len(log.read_text().split()) >= {count} and not flag.exists():",
        "    flag.touch(), os.kill(int(os.environ['COMMAND']), 9)",
    )


@pytest.mark.parametrize(
    ("command", "resumes"),
    [
        ("paladin data --count 5 --out data.jsonl", False),
        ("eval retry", False),
        ("eval retry --out run", True),
    ],
)
@pytest.mark.parametrize("stop", [KeyboardInterrupt, ChildProcessError])
def test_only_a_stored_run_is_said_to_resume(recov, tmp_path, monkeypatch, command, resumes, stop):
    def stopped(*_):
        raise stop

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recov_env._util.workers.Workers.map", stopped)
    (tmp_path / "tasks.json").write_text(json.dumps(one_task(READ)))
    status, _, error = recov(*command.split(), "--tasks", "tasks.json")
    assert (status, error.count("\n")) == (130 if stop is KeyboardInterrupt else 2, 1)
    assert ("resumes" in error) == resumes


def test_a_stored_live_run_is_refused_or_resumed_and_writes_nothing(recov, write):
    write(shop=refund_shop(), agent=doing(f"return {REFUND}"))
    command = *LIVE, "--out", "run"
    status, printed, _ = recov(*command)
    made = refunds()
    assert (status, made.total()) == (0, json.loads(printed)[0]["writes"])
    status, nothing, error = recov(*command)
    assert (status, nothing, error.count("\n"), "--resume" in error) == (2, "", 1, True)
    assert recov(*command, "--resume")[:2] == (0, printed)
    assert refunds() == made


def test_a_folder_with_no_run_is_used_with_or_without_resume(recov, write):
    write(shop=refund_shop(), agent=doing(f"return {REFUND}"))
    Path("run/writing").mkdir(parents=True)
    Path("run/writing/0-draft.txt").touch()
    assert (recov(*STORED)[0], recov(*STORED, "--out", "new", "--resume")[0]) == (0, 0)
    assert (refunds().total(), Path("run/writing/0-draft.txt").exists()) == (40, True)


def test_a_run_scored_by_older_rules_is_not_resumed(recov, tmp_path):
    run = shutil.copytree(EXAMPLES / "live-suite-v1", tmp_path / "run")
    command = "live", "retry", "--tools", "workflows", "--episodes", 6, "--out", run, "--resume"
    status, _, error = recov(*command)
    assert (status, "'ToolIncident-v0' there" in error) == (2, True)


@needs_signals
@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "lost"),
    [
        ([REFUND, *kill_after(1)], 1),
        ([REFUND, *kill_after(7)], 1),
        ([*kill_after(7), REFUND], 0),
    ],
    ids=["in the first episode", "after a write", "before a write"],
)
def test_a_killed_run_resumes_and_repeats_no_write(recov, write, lines, lost):
    write(shop=refund_shop(), agent=doing(*lines, "return True"))
    run_until_killed(*STORED)
    made = refunds()
    assert (recov(*STORED)[:2], refunds()) == ((2, ""), made)
    for _ in range(2):
        status, printed, _ = recov(*STORED, "--resume")
        (row,) = json.loads(printed)
        assert (status, row["episodes"], row["left_out"].get(INTERRUPTED, 0)) == (
            0,
            20 - lost,
            lost,
        )
        assert list(refunds().values()) == [1] * 20
    status, _, error = recov(*STORED, "--resume", "--max-duplicates", 0)
    assert (status, "may have uncounted duplicates" in error) == (lost, bool(lost))
    assert recov("report", "run", "--out", "a.html")[0] == 0
    assert (INTERRUPTED in Path("a.html").read_text("utf-8")) == bool(lost)


@needs_signals
@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_workers_that_outlive_a_killed_command_repeat_no_write(recov, write, workers):
    # The pause lets the next command begin while the old workers still have episodes to play.
    pause = "import time", "time.sleep(0.2 * ('COMMAND' in os.environ))"
    write(shop=refund_shop(), agent=doing(REFUND, *kill_after(5), *pause, "return True"))
    run_until_killed(*STORED, "--workers", "2")
    status, printed, _ = recov(*STORED, "--resume", "--workers", workers)
    time.sleep(1.5)  # by when the old workers have gone
    (row,) = json.loads(printed)
    assert (status, max(refunds().values())) == (0, 1)
    assert 0 < row["episodes"] == 20 - row["left_out"][INTERRUPTED] <= len(refunds())


@needs_signals
@pytest.mark.slow
def test_a_run_whose_only_episode_was_interrupted_passes_no_gate(recov, write):
    write(shop=refund_shop(), agent=doing(REFUND, REFUND, *kill_after(1)))
    run_until_killed(*STORED, "--episodes", "1")
    status, _, error = recov(*STORED, "--episodes", 1, "--resume", "--max-duplicates", 0)
    assert (status, refunds().total()) == (1, 2)
    assert f"was left out ({INTERRUPTED}) in 1 episode" in error
