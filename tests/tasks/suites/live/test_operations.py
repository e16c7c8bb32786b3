import json

import gymnasium as gym
import pytest

from recov_env import live
from recov_env.core.incidents.stakes import STAKES
from recov_env.tasks.suites.live.source import load_suite

pytestmark = pytest.mark.filterwarnings("ignore:small sample")

SUITES = "operations", "operations-easy"
CONTROLS = {"wait", "finish", "give_up"}


def tasks(suite, split):
    return load_suite(suite, split).selection.scenarios


def templates(suite, split):
    return {tuple(sorted(call.tool for call in task.calls)) for task in tasks(suite, split)}


def begun(suite, episode=0, **arguments):
    env = gym.make("ToolRecoveryLive-v0", tools=suite, **arguments).unwrapped
    return env, env.reset(seed=0, options={"episode": episode})[1]


def say(env, name, **arguments):
    return env.step(json.dumps({"name": name, "arguments": arguments}))[0]


def test_the_test_split_has_its_own_templates_of_2_to_8_calls():
    held_out = templates("operations", "test")
    assert len(held_out) >= 100
    assert {len(each) for each in held_out} == set(range(2, 9))
    for suite in SUITES:
        assert not templates(suite, "test") & {t for s in SUITES for t in templates(s, "train")}


def test_each_prompt_states_its_stakes():
    assert {task.stakes for task in tasks("operations", "test")} == set(STAKES)
    for task in tasks("operations", "test"):
        terms, delay = task.stakes
        late = {0: "at once or never", 10: "up to 10 seconds later", 120: "up to 2 minutes later"}
        assert f"within {terms.deadline:g} seconds" in task.prompt
        assert f"{terms.time_cost:g} for the whole deadline" in task.prompt
        assert f"Penalty: {terms.harm:g} " in task.prompt
        assert late[delay] in task.prompt


def test_a_run_cannot_set_what_the_tasks_state():
    with pytest.raises(ValueError, match="states its own harm"):
        live.evaluate("oracle", "operations", harm=3)


@pytest.mark.parametrize("suite", SUITES)
def test_every_parameter_has_a_description(suite):
    for episode in range(20):
        for tool in begun(suite, episode)[1]["tools"]:
            properties = tool["function"]["parameters"]["properties"]
            assert all(each["description"] for each in properties.values())


@pytest.mark.parametrize("suite", SUITES)
def test_the_stated_calls_do_every_task(suite):
    with pytest.warns(UserWarning, match="small sample"):
        report = live.evaluate("oracle", suite, episodes=len(tasks(suite, "test")), inject=0)
    assert (report.tsr, report.strays, report.duplicates) == (1, 0, 0)


@pytest.mark.slow
def test_the_oracle_has_no_regret_when_helpers_serve_several_incidents():
    report = live.evaluate("oracle", "operations", split="train", episodes=1000, inject=0.6)
    assert report.incidents > 2000
    assert (report.err, report.undecided, report.cancelled) == (0, 0, {})


def test_easy_tasks_are_short_and_share_few_tool_lists():
    listings = set()
    for episode in range(60):
        _, info = begun("operations-easy", episode)
        listings.add(json.dumps([info["messages"][0], info["tools"]]))
        assert len({tool["function"]["name"] for tool in info["tools"]} - CONTROLS) <= 8
    assert len(listings) == 4
    for task in tasks("operations-easy", "all"):
        assert 1 <= len(task.calls) <= 3
        assert all(next(iter(call.arguments.values())) in task.prompt for call in task.calls)


def test_a_changed_schema_refuses_the_old_call_even_after_it_was_read():
    env, _ = begun("operations-easy", inject=1, noise={"schema_drift": 1, "opaque": 0})
    name, arguments = json.loads(env.oracle_reply()).values()
    assert say(env, name, **arguments).startswith("Error")
    schema = json.loads(say(env, "describe_tools", tool=name))["result"][name]
    assert say(env, name, **arguments).startswith("Error")
    (version,) = schema["properties"]["api_version"]["enum"]
    assert "result" in json.loads(say(env, name, **arguments, api_version=version))
    mistakes = [each.get("mistake", "") for each in env.record()["incidents"][0]["timeline"]]
    assert sum(each.startswith("kept to the old schema") for each in mistakes) == 1


@pytest.mark.parametrize("is_narrowed", [False, True])
def test_any_list_that_would_show_a_write_is_its_check(is_narrowed):
    noise = {"timeout": 1, "landed": 1}
    for episode in range(100):
        env, _ = begun("operations-easy", episode, inject=1, noise=noise)
        name, arguments = json.loads(env.oracle_reply()).values()
        if name == "add_store_credit":
            break
    assert say(env, name, **arguments).startswith("Error")
    narrowed = {"customer_id": arguments["customer_id"]} if is_narrowed else {}
    assert arguments["customer_id"] in say(env, "list_store_credits", **narrowed)
    (incident,) = env.record()["incidents"]
    assert (incident["timeline"][0]["action"], incident["outcome"]) == ("VERIFY", "success")
