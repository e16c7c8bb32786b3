"""Variants and trials of one task never stand on both sides of the split."""

import importlib.util
import itertools
import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from support import shared

from recov_env._util.hashing import split_of

NUMBERS = range(12)


def write_lines(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def assert_split_as(tasks, base_of):
    families = defaultdict(set)
    for task in tasks:
        families[base_of(task.id)].add(task.split)
    assert len(families) < len(tasks)
    assert families == {base: {split_of(base)} for base in families}
    assert {task.split for task in tasks} == {"train", "test"}


def bfcl_base(task_id):
    return f"multi_turn_base_{task_id.rpartition('_')[2]}"


def test_bfcls_variants_take_the_split_of_their_base_task(imported, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "bfcl_eval", None)
    for kind in ("base", "long_context", "miss_func"):
        ids, name = [f"multi_turn_{kind}_{n}" for n in NUMBERS], f"v4_multi_turn_{kind}.json"
        questions = [{"id": i, "question": [[{"content": f"List {i}."}]]} for i in ids]
        write_lines(tmp_path / name, questions)
        answers = [{"id": i, "ground_truth": [["ls()"]]} for i in ids]
        write_lines(tmp_path / "possible_answer" / name, answers)
    (tmp_path / f"._{name}").write_bytes(b"\0\5\26\7")  # as macOS leaves on a foreign disk
    tasks, _ = imported("bfcl", tmp_path)
    assert_split_as(tasks, bfcl_base)
    assert imported("bfcl", tmp_path / name)[0] == tasks[-len(NUMBERS) :]


@pytest.mark.slow
def test_so_do_those_of_the_real_data(imported, monkeypatch):
    if (package := importlib.util.find_spec("bfcl_eval")) is None:
        pytest.skip("needs bfcl-eval")
    monkeypatch.setitem(sys.modules, "bfcl_eval", None)  # the split needs no results
    tasks, _ = imported("bfcl", Path(package.origin).with_name("data"))
    assert len(tasks) == 800
    assert_split_as(tasks, bfcl_base)


@pytest.mark.slow
def test_api_banks_retellings_take_the_split_of_the_first(imported):
    tasks, _ = imported("api-bank", shared("data/api_bank"))
    assert_split_as(tasks, lambda task_id: re.sub(r"\d+$", "1", task_id))


def conversation(question):
    call = {"name": "get_x", "arguments": "{}"}
    return [
        {"role": "user", "content": question},
        {"role": "assistant", "function_call": call},
        {"role": "function", "content": "1"},
    ]


def test_trials_with_no_task_id_share_a_split_even_across_imports(imported, tmp_path):
    tasks = []
    for trial in "abc":
        runs = [{"id": f"{n}-{trial}", "messages": conversation(f"Get {n}.")} for n in NUMBERS]
        write_lines(file := tmp_path / f"{trial}.jsonl", runs)
        tasks += imported("openai", file)[0]
    assert_split_as(tasks, lambda task_id: f"get {task_id[:-2]}.")


def test_toolbenchs_searches_for_one_query_share_a_split(imported, tmp_path):
    for number, method in ((n, method) for n in NUMBERS for method in ("CoT", "DFS")):
        query = f"Get {number}."
        answer = {"query": query, "function": [], "train_messages": [conversation(query)]}
        document = {"win": True, "answer_generation": answer}
        write_lines(tmp_path / f"{number}_{method}.json", [document])
    assert_split_as(imported("toolbench", tmp_path)[0], lambda task_id: f"get {task_id[:-4]}.")


def by_number(tasks):
    splits = defaultdict(set)
    for task in tasks:
        splits[task.id.partition("-")[0]].add(task.split)
    return sorted(map(len, splits.values())), {task.split for task in tasks}


@pytest.mark.parametrize(
    "trials",
    [
        [{}, {"task_id": None}, {"task_id": "N"}, {}],
        [{"task_id": "N", "words": "Hi."}, {"metadata": {"task_id": "N"}}],
        [{}, {"arguments": '{"password": "hunter22"}'}],
    ],
    ids=["one names the task", "under metadata", "one shows a secret"],
)
def test_trials_that_are_recorded_differently_share_a_split(imported, tmp_path, trials):
    runs = []
    for number, (place, trial) in itertools.product(NUMBERS, enumerate(trials)):
        fields = json.loads(json.dumps(trial).replace('"N"', f'"{number}"'))
        messages = conversation(fields.pop("words", f"Use hunter22 and get {number}."))
        messages[1]["function_call"]["arguments"] = fields.pop("arguments", "{}")
        runs.append({"id": f"{number}-{place}", "messages": messages, **fields})
    write_lines(tmp_path / "runs.jsonl", runs)
    assert by_number(imported("openai", tmp_path)[0]) == ([1] * len(NUMBERS), {"train", "test"})
