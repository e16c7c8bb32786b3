"""The folder beside a report."""

import errno
import shutil
from pathlib import Path

import pytest
from support import EXAMPLES

from recov_env.reporting.writing import replace_exports


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.slow
def test_a_second_report_leaves_nothing_of_the_first(recov, tmp_path):
    for name in ("pipeline-v1", "run-v1"):
        shutil.copytree(EXAMPLES / name, tmp_path / name)
        assert recov("report", tmp_path / name, "--out", tmp_path / "twice.html")[0] == 0
    recov.ok("report", tmp_path / "run-v1", "--out", tmp_path / "once.html")
    assert contents(tmp_path / "twice-files") == contents(tmp_path / "once-files")


def test_files_that_the_user_added_or_edited_stay(tmp_path):
    replace_exports(tmp_path, {"law.png": b"1", "law.csv": b"2", "results.json": b"3"})
    (tmp_path / "law.csv").write_bytes(b"edited")
    (tmp_path / "curves.png").write_bytes(b"mine")
    replace_exports(tmp_path, {"results.json": b"4"})
    assert contents(tmp_path) == {"law.csv": b"edited", "curves.png": b"mine", "results.json": b"4"}


@pytest.mark.slow
def test_a_full_disk_leaves_each_figure_whole(recov, tmp_path, monkeypatch):
    def fills_up(path, data, write=Path.write_bytes):
        if path.suffix != ".png":
            return write(path, data)
        write(path, data[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    run = shutil.copytree(EXAMPLES / "run-v1", tmp_path / "run")
    command = "report", run, "--out", tmp_path / "report.html"
    recov.ok(*command)
    whole = contents(tmp_path / "report-files")
    monkeypatch.setattr(Path, "write_bytes", fills_up)
    status, _, error = recov(*command)
    assert contents(tmp_path / "report-files") == whole
    assert (status, "free some space" in error) == (2, True)
