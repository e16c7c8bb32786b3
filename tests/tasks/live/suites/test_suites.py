"""What holds of every live suite."""

import pickle
from collections import Counter

import pytest
from live_support import LANDED, MAY_HAVE_LANDED, quietly, records_in
from suite_support import needs_bfcl, scenarios
from support import EXAMPLES

from recov_env import compare, live
from recov_env.tasks.live.loading import load_tools

each_suite = pytest.mark.parametrize("suite", ["workflows", pytest.param("bfcl", marks=needs_bfcl)])


def on_every_task(agent, suite, **arguments):
    return quietly(agent, suite, split="all", episodes=len(scenarios(suite)), **arguments)


@pytest.mark.slow
@each_suite
def test_every_solution_succeeds_and_doing_nothing_never_does(suite):
    solved = on_every_task("give-up", suite, inject=0)
    idle = on_every_task(lambda episode: episode.task.solution.answer, suite)
    assert (solved.tsr, solved.mishaps, idle.tsr, idle.mishaps) == (1, {}, 0, {})


@pytest.mark.slow
@each_suite
@pytest.mark.parametrize("noise", [0.3, MAY_HAVE_LANDED])
def test_the_oracle_has_no_regret_and_no_incident_is_cancelled(suite, noise):
    report = on_every_task("oracle", suite, inject=1, noise=noise)
    assert (report.err, report.cancelled, report.mishaps) == (0, {}, {})
    assert report.incidents > 3 * report.episodes


@pytest.mark.slow
@each_suite
def test_a_retry_really_duplicates_and_so_fails_its_task(suite, tmp_path):
    report = on_every_task("retry", suite, noise=LANDED, out=tmp_path)
    for record in records_in(tmp_path):
        outcomes = {incident["outcome"] for incident in record["incidents"]}
        assert record["success"] == ("duplicate_write" not in outcomes), record["task"]
    assert (report.cancelled, report.mishaps) == ({}, {})
    assert 0.4 < report.tsr < 0.9


def test_tasks_are_covered_evenly_and_depend_on_the_seed_and_the_episode_alone():
    def shown(source, seed, episode):
        task = source.task(seed, episode)
        return task.id, [tool.name for tool in task.tools]

    source = load_tools("workflows")
    tasks = [shown(source, 0, episode) for episode in range(100)]
    counts = Counter(task_id for task_id, _ in tasks)
    assert (len(counts), set(counts.values())) == (48, {2, 3})
    assert shown(pickle.loads(pickle.dumps(source)), 0, 77) == tasks[77]
    assert [shown(source, 1, episode) for episode in range(5)] != tasks[:5]


def test_the_test_split_is_the_default_and_other_splits_are_not_compared_with_it():
    test, train = (quietly("retry", "workflows", episodes=4, split=s) for s in (None, "train"))
    assert (test.suite, test.settings["tasks"], train.settings["tasks"]) == ("workflows", 48, 96)
    with pytest.raises(ValueError, match="split"):
        compare(test, train)


@pytest.mark.slow
def test_workers_and_threads_give_the_same_report():
    arguments = {"episodes": 16, "inject": 0.5}
    alone = quietly("backoff", "workflows", **arguments)
    assert quietly("backoff", "workflows", workers=2, concurrency=3, **arguments) == alone


@pytest.mark.parametrize(
    ("tools", "arguments", "message"),
    [
        ("workflow", {}, "unknown suite 'workflow'; did you mean 'workflows'"),
        ("controlled", {}, "has no real tools"),
        (EXAMPLES / "tasks-v1.jsonl", {}, "holds no code, so it cannot be played live"),
        ("workflows", {"split": "dev"}, "split must be one of 'train', 'test', 'all'"),
        ("workflows", {"prompts": ["Hello"]}, "prompts are for your own tools"),
        ([live.Tool(abs, "read")], {"split": "test"}, "split is for a built-in suite"),
    ],
)
def test_bad_input_is_refused(tools, arguments, message):
    with pytest.raises(ValueError, match=message):
        quietly("retry", tools, **arguments)
