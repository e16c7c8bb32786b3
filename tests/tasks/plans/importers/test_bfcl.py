import json
import sys

import pytest
from support import shared

from recov_env import evaluate
from recov_env.tasks.plans.importers.bfcl import EFFECTS, with_results
from recov_env.tasks.plans.importers.plans import RecordedCall


def write_benchmark(folder, **calls_by_id):
    question = [[{"role": "user", "content": "Send Kim the size of notes.txt."}]]
    notes = {"notes.txt": {"type": "file", "content": "one\ntwo"}}
    scenario = {"root": {"home": {"type": "directory", "contents": notes}}}
    world = {
        "involved_classes": ["GorillaFileSystem"],
        "initial_config": {"GorillaFileSystem": scenario},
    }
    files = {
        "x_multi_turn.json": [{"id": name, "question": question, **world} for name in calls_by_id],
        "possible_answer/x_multi_turn.json": [
            {"id": name, "ground_truth": [calls]} for name, calls in calls_by_id.items()
        ],
        "multi_turn_func_doc/gorilla_file_system.json": [
            {"name": "wc", "parameters": {"type": "dict", "properties": {"file_name": {}}}}
        ],
    }
    for name, records in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.fixture
def without_backend(monkeypatch):
    monkeypatch.setitem(sys.modules, "bfcl_eval", None)


def test_without_its_package_all_of_bfcl_still_gives_numeric_tasks(imported, without_backend):
    tasks, summary = imported("bfcl", shared("data/bfcl"))
    assert (len(tasks), summary["steps"], summary["skipped"], summary["guessed"]) == (
        200,
        1142,
        [],
        {},
    )
    assert tasks[0].steps[5].arguments == {"file_name": "final_report.pdf"}
    assert "pip install --no-deps bfcl-eval" in summary["notes"]
    report = evaluate("oracle", tasks=summary["out"])
    assert (report.err, report.held_out, report.tasks) == (0, True, summary["test_tasks"])
    assert 25 < report.tasks < 55


def test_the_table_has_exactly_bfcls_tools():
    docs = shared("data/bfcl/multi_turn_func_doc").glob("*.json")
    names = {json.loads(line)["name"] for doc in docs for line in doc.read_text().splitlines()}
    assert names == EFFECTS.keys()


def test_calls_become_steps_by_the_stated_rules(imported, tmp_path, without_backend):
    calls = [
        "ls()",
        "wc('notes.txt')",
        "wc(file_name='notes.txt')",
        "notifyUser(to='Kim', size=81)",
        "getLog()",
    ]
    write_benchmark(tmp_path, t=calls)
    (task,), summary = imported("bfcl", tmp_path, "--fallbacks", 0, "--checks", 1)
    assert [(s.tool, s.effect, s.check, s.noise and s.noise.stale) for s in task.steps] == [
        ("ls", "read", None, 0),
        ("wc", "read", None, None),
        ("notifyUser", "write", "check_notifyUser", None),
        ("getLog", "read", None, None),
    ]
    assert summary["guessed"] == {"notifyUser": "write", "getLog": "read"}
    (task,), _ = imported("bfcl", tmp_path, "--fallbacks", 1, "--effect", "notifyUser=idempotent")
    assert task.steps[2].effect == "idempotent"
    assert all(step.fallback for step in task.steps)


def test_the_seed_decides_the_fallbacks(imported, tmp_path, without_backend):
    write_benchmark(tmp_path, **{f"t{number}": ["ls()"] for number in range(20)})
    first, again, other = (imported("bfcl", tmp_path, "--seed", seed)[0] for seed in (1, 1, 2))
    assert first == again != other


def test_code_in_the_data_is_skipped_and_never_run(imported, tmp_path, without_backend):
    marker = tmp_path / "ran"
    write_benchmark(
        tmp_path, good=["ls()"], code=[f"ls(a=open({str(marker)!r}, 'w'))"], empty=[], odd=7
    )
    tasks, summary = imported("bfcl", tmp_path)
    reasons = ["not a call with literal arguments", "no calls", "not a multi-turn task"]
    assert [task.id for task in tasks] == ["good"]
    assert all(reason in line for reason, line in zip(reasons, summary["skipped"], strict=True))
    assert not marker.exists()


def test_results_are_recorded_from_bfcls_own_classes(imported, tmp_path):
    pytest.importorskip("bfcl_eval")
    write_benchmark(
        tmp_path, t=["wc('absent.txt')", "wc('notes.txt')"], private=["_load_scenario({})"]
    )
    (task,), summary = imported("bfcl", tmp_path)
    assert [step.result for step in task.steps] == [{"count": 2, "type": "lines"}]
    assert task.prompt.startswith("Send Kim")
    assert task.tools[0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"file_name": {}},
    }
    assert (summary["dropped_calls"], len(summary["skipped"])) == (1, 1)


def test_one_tasks_mentions_do_not_reach_the_next():
    pytest.importorskip("bfcl_eval")
    record = {"id": "t", "initial_config": {"TwitterAPI": {"authenticated": True}}}
    mention = {"tweet_id": 0, "mentioned_usernames": ["@kim"]}
    calls = [RecordedCall("post_tweet", {"content": "Hello"}), RecordedCall("mention", mention)]
    for _ in range(2):
        tweet, _ = with_results(record, calls, {"TwitterAPI": ["post_tweet", "mention"]})
        assert tweet.result["mentions"] == []
