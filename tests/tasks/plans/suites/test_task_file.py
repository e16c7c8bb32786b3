import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import EXAMPLES, READ, steps

from recov_env.core.plans.task import Task
from recov_env.tasks.plans.loading import read_tasks, task_line, write_tasks

SAMPLE = EXAMPLES / "tasks-v1.jsonl"
RECORDS = [json.loads(line) for line in SAMPLE.read_text("utf-8").splitlines()]
GOOD = json.dumps({"id": "good", "steps": [READ]})


def test_version_1_opens_whole():
    assert [json.loads(task_line(task)) for task in read_tasks(SAMPLE)] == RECORDS


@pytest.mark.parametrize(
    "data",
    [
        SAMPLE.read_text("utf-8").encode("utf-8-sig"),
        SAMPLE.read_text("utf-8").encode("utf-16"),
        SAMPLE.read_bytes().replace(b"\n", b"\r\n \r\n"),
        json.dumps(RECORDS, indent=2).encode(),
    ],
    ids=["bom", "utf-16", "crlf and blank lines", "array"],
)
def test_files_as_people_save_them(tmp_path, data):
    (tmp_path / "tasks.jsonl").write_bytes(data)
    assert read_tasks(tmp_path / "tasks.jsonl") == read_tasks(SAMPLE)


@given(name=st.text(min_size=1).filter(str.strip), plan=st.lists(steps(), min_size=1, max_size=3))
def test_any_task_survives_a_round_trip(tmp_path_factory, name, plan):
    path, task = tmp_path_factory.mktemp("tasks") / "tasks.jsonl", Task(id=name, steps=plan)
    write_tasks(path, [task])
    assert read_tasks(path) == (task,)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "t", "steps": [', "not valid JSON"),
        ('{"id": "t"}', "steps: is required"),
        ('{"id": "t", "steps": []}', "at least one step"),
        ('{"id": "t", "id": "u"}', "the key 'id' is given twice"),
        (
            '{"id": "t", "steps": [{"tool": "a", "efect": "read"}]}',
            r"steps\[0\]: .*did you mean 'effect'",
        ),
        (
            '{"id": "t", "steps": [{"tool": "a", "effect": "red"}]}',
            "'read', 'write' or 'idempotent', not 'red'",
        ),
        ('{"id": "t", "steps": [{"tool": "a", "effect": "read", "check": "b"}]}', "only a write"),
        ('{"version": 2, "id": "t", "stages": []}', "version 2 is newer"),
        (GOOD, "the id 'good' is already used"),
        ("7", "must be a mapping"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_broken_line_is_named(tmp_path, line, message):
    (tmp_path / "tasks.jsonl").write_bytes(f"{GOOD}\n\n{line}\n".encode("latin-1"))
    with pytest.raises(ValueError, match=rf"tasks\.jsonl, line 3: .*{message}"):
        read_tasks(tmp_path / "tasks.jsonl")


def test_an_empty_file_is_refused(tmp_path):
    (tmp_path / "tasks.jsonl").write_text("\n")
    with pytest.raises(ValueError, match="is empty"):
        read_tasks(tmp_path / "tasks.jsonl")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def failing():
        yield from read_tasks(SAMPLE)
        raise OSError("disk full")

    path = tmp_path / "tasks.jsonl"
    path.write_text(GOOD)
    with pytest.raises(OSError, match="disk full"):
        write_tasks(path, failing())
    assert (path.read_text(), list(tmp_path.iterdir())) == (GOOD, [path])
