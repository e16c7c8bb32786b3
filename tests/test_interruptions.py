"""Ctrl-C and a full disk. test_run_store.py has SIGKILL, and two commands on one folder."""

import signal
import subprocess
import sys

import pytest

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")
pytestmark = pytest.mark.slow

INTERRUPTING = """
import os, pathlib, signal
asked = 0

def policy(obs):
    global asked
    asked += 1
    if asked == 20_000 and pathlib.Path("interrupt").exists():
        os.killpg(0, signal.SIGINT)  # to the whole group, as a terminal sends it
    return 0
"""


def run(folder, *arguments, most_bytes=resource.RLIM_INFINITY):
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a job in the background inherits "ignore"
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    return subprocess.run(
        [sys.executable, "-m", "recov_env", *map(str, arguments)],
        cwd=folder,
        capture_output=True,
        text=True,
        start_new_session=True,
        preexec_fn=prepare,
    )


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_says_so_and_the_run_resumes(recov, tmp_path, monkeypatch, workers):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.py").write_text(INTERRUPTING)
    command = "eval", "p.py", "--episodes", 6000, "--json"
    whole = recov(*command)
    assert whole[0] == 0
    (tmp_path / "interrupt").touch()
    stopped = run(tmp_path, *command, "--out", "run", "--workers", workers)
    assert (stopped.returncode, stopped.stderr.count("\n")) == (130, 1), stopped.stderr
    assert "resumes" in stopped.stderr
    (tmp_path / "interrupt").unlink()
    assert recov(*command, "--out", "run") == whole


def test_a_full_disk_says_so_and_the_run_resumes(recov, tmp_path):
    command = "eval", "playbook", "--episodes", 4000, "--json"
    whole = recov(*command)
    assert whole[0] == 0
    stopped = run(tmp_path, *command, "--out", "run", most_bytes=1_500_000)
    assert (stopped.returncode, stopped.stderr.count("\n")) == (2, 1), stopped.stderr
    assert "free some space" in stopped.stderr
    assert recov(*command, "--out", tmp_path / "run") == whole


def test_a_full_disk_leaves_an_earlier_file_whole(tmp_path):
    (tmp_path / "data.jsonl").write_text("earlier")
    command = "paladin", "data", "--count", 600, "--out", "data.jsonl"
    assert "cannot write data.jsonl" in run(tmp_path, *command, most_bytes=1_500_000).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
