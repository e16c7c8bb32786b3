"""Files are written whole, and what a killed writer left is cleared by the next one."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from recov_env._util.files import replacing, write_json

WRITER = """
import pathlib, sys
from recov_env._util.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as scratch:
    scratch.write_text("theirs")
    print(flush=True)
    input()
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@contextmanager
def halfway(path):
    command = sys.executable, "-c", WRITER, path
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        yield writer


@pytest.mark.slow
def test_a_killed_writer_is_cleared_up_after_and_a_live_one_is_left_alone(tmp_path):
    with halfway(tmp_path / "live") as live, halfway(tmp_path / "killed") as killed:
        killed.kill()
        killed.wait()
        assert any(name.endswith("killed") for name in names(tmp_path))
        write_json(tmp_path / "next", 1)
        live.communicate(b"\n")
    assert names(tmp_path) == ["live", "next"]
    assert (tmp_path / "live").read_text() == "theirs"


def test_a_writer_is_known_by_its_lock(tmp_path):
    with replacing(tmp_path / "slow") as scratch:
        scratch.write_text("slow")
        write_json(tmp_path / "quick", 1)
    assert names(tmp_path) == ["quick", "slow"]


def test_a_users_file_with_a_like_name_stays(tmp_path):
    kept = [".partial-1-data.jsonl", ".partial-notes", "draft.partial"]
    for name in (*kept, ".partial-1-abc123-data.jsonl"):
        (tmp_path / name).touch()
    write_json(tmp_path / "next", 1)
    assert names(tmp_path) == [*kept, "next"]
