import hashlib
import itertools
import json
from contextlib import closing

import gymnasium as gym
import pytest

from recov_env import Action, Domain, evaluate
from recov_env.core.plans.engine.engine import best_actions
from recov_env.tasks.plans import execution
from recov_env.tasks.plans.loading import task_line
from recov_env.tasks.plans.suites.workflows import workflows


def chat(task, **noise):
    env = gym.make("ToolRecoveryChat-v0", tasks="workflows", split="all", noise=noise).unwrapped
    env.reset(seed=0, options={"task": task})
    return env


def contents(database):
    return [line for line in database.iterdump() if "_journal" not in line]


def test_the_suite_of_v0_is_pinned():
    lines = "\n".join(map(task_line, workflows()))
    assert hashlib.sha256(lines.encode()).hexdigest()[:16] == "2cad225d39c5f1ce"


def test_its_size_and_its_held_out_tools():
    tasks = workflows()
    used, shown = {"train": set(), "test": set()}, set()
    for task in tasks:
        used[task.split] |= {step.tool for step in task.steps}
        assert any(step.uses for step in task.steps)
        if task.split == "train":
            shown |= {tool["function"]["name"] for tool in task.tools}
    assert (len(tasks), len(used["train"] | used["test"]), len(used["test"] - shown)) == (
        144,
        48,
        14,
    )


@pytest.mark.slow
def test_the_oracles_successes_leave_the_database_as_a_faultless_run_does():
    env = gym.make("ToolRecoveryChat-v0", tasks="workflows", split="all", noise=0.5).unwrapped
    recovered = 0
    for seed, task in enumerate(workflows() * 2):
        _, info = env.reset(seed=seed, options={"task": task.id})
        start = contents(env.database)
        while "outcome" not in info:
            info = env.step(env.tool_call(best_actions(env.q_values())))[4]
        assert info["episode_regret"] == 0
        if info["is_success"]:
            with closing(execution.connect()) as expected:
                expected.deserialize(task._database)
                for step in task.steps:
                    execution.call(task._functions[step.tool], expected, step.arguments)
                assert contents(env.database) == contents(expected) != start
            recovered += '"landed": true' in json.dumps(info["messages"]).replace("\\", "")
    assert recovered > 3


@pytest.mark.parametrize(
    ("landed", "last", "rows"), [(0, Action.VERIFY, 0), (1, Action.VERIFY, 1), (1, Action.CALL, 2)]
)
def test_a_write_in_doubt_has_really_landed_or_not_and_a_duplicate_is_a_second_row(
    landed, last, rows
):
    env = chat("retail-refund-00", tools={"issue_refund": {"timeout": 1, "landed": landed}})
    for action in (*[Action.CALL] * 4, last):
        obs = env.step(env.tool_call(action))[0]
    assert env.database.execute("SELECT count(*) FROM refunds").fetchone()[0] == rows
    assert ('"landed": true' in obs) == (rows == 1)


def test_a_stale_value_is_one_that_the_tool_returns_elsewhere():
    env = chat("retail-refund-00", stale=1)
    stale, true = (
        json.loads(env.step(env.tool_call(a))[0])["result"] for a in (Action.CALL, Action.VERIFY)
    )
    assert stale != true
    assert stale in [task.steps[0].result for task in workflows()]


def untyped(db, name): ...


def needs_a_fact(db, name: str):
    return {}


def finds_nothing(db):
    return db.execute("SELECT * FROM t")


def varies(db, counter=itertools.count()):  # noqa: B008
    return {"n": next(counter)}


@pytest.mark.parametrize(
    ("function", "prompt", "message"),
    [
        (untyped, "Go.", "name needs a type annotation"),
        (needs_a_fact, "Go.", "no fact or earlier result gives needs_a_fact its name"),
        (needs_a_fact, "Go, {nam}.", "unknown fact 'nam'; did you mean 'name'"),
        (finds_nothing, "Go.", "must return a dict or a row, not None"),
        (lambda db: varies(db), "Go.", "same results on every run"),
    ],
)
def test_mistakes_in_a_domain_are_named(function, prompt, message):
    def build():
        domain = Domain("d", "CREATE TABLE t (n)", lambda db, rng: {"name": "x"})
        domain.workflow("w", prompt, [domain.tool("read")(function)])
        domain.tasks(1)

    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.filterwarnings("ignore:small sample")
def test_a_domain_runs_its_functions_as_often_as_it_says():
    runs = []
    shop = Domain("shop", "CREATE TABLE sales (item)", lambda db, rng: runs.append("setup") or {})

    @shop.tool("write")
    def sell(db):
        runs.append("sell")
        return {}

    shop.workflow("sale", "Sell.", [sell])
    tasks = shop.tasks(3)
    assert runs == ["setup", "sell", "sell"] * 3
    for chat_, expected in ((False, []), (True, ["sell"] * 5)):
        runs.clear()
        evaluate("oracle", tasks=tasks, split="all", noise=0, episodes=5, chat=chat_)
        assert runs == expected
    assert "each step twice" in Domain.__doc__
