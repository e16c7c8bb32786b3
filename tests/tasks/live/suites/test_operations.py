import json

import gymnasium as gym
import pytest

from recov_env import live
from recov_env.core.classifier import Classifier
from recov_env.core.incidents.stakes import STAKES
from recov_env.tasks.live.suites.source import load_suite
from recov_env.tasks.operation import RejectedCallError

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
        costs, delay = task.stakes
        late = {0: "at once or never", 10: "up to 10 seconds later", 120: "up to 2 minutes later"}
        assert f"within {costs.deadline:g} seconds" in task.prompt
        assert f"{costs.time_cost:g} for the whole deadline" in task.prompt
        assert f"Penalty: {costs.harm:g} " in task.prompt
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


def at_a_call_to(name, suite="operations-easy", **arguments):
    """An env whose task begins with a call to this tool, and that call's arguments."""
    for episode in range(400):
        env, _ = begun(suite, episode, **arguments)
        if (call := json.loads(env.oracle_reply()))["name"] == name:
            return env, call["arguments"]
    raise AssertionError(f"no task begins with {name}")


@pytest.mark.parametrize(
    "spoilt", [{"idempotency_key": ""}, {"amount": -1}, {"customer_id": "503 timed out"}]
)
@pytest.mark.parametrize("landed", [0, 1])
def test_a_rejected_call_is_no_try_and_no_retry(spoilt, landed):
    noise = {"timeout": 1, "landed": landed, "repeats": [1]}
    env, arguments = at_a_call_to("charge_card", inject=1, noise=noise)
    assert "RejectedCallError" in say(env, "charge_card", **arguments | spoilt)
    assert "timed out with no reply" in say(env, "charge_card", **arguments)
    assert "RejectedCallError" in say(env, "charge_card", **arguments | spoilt)
    assert "result" in say(env, "charge_card", **arguments)
    (incident,) = env.record()["incidents"]
    assert (incident["outcome"], incident["return"]) == ("success", 0.98)
    assert env.summary()["undecided"] == env.summary()["duplicates"] == 0


def test_a_key_belongs_to_a_request_that_is_still_in_flight():
    env, arguments = at_a_call_to("charge_card", inject=1, noise={"timeout": 1, "landed": 0})
    say(env, "charge_card", **arguments)
    assert "another request" in say(env, "charge_card", **arguments | {"amount": 1.23})


def test_a_setting_that_was_not_asked_for_is_a_stray():
    env, arguments = at_a_call_to("set_tier", inject=0)
    wrong = next(tier for tier in ("silver", "gold") if tier != arguments["tier"])
    for given in (arguments | {"tier": wrong}, arguments, arguments):
        say(env, "set_tier", **given)
    assert env.record()["ledger"]["strays"] == {"set_tier": 1}


def test_nulls_and_float_noise_make_no_other_call():
    env, arguments = at_a_call_to("add_store_credit", inject=0)
    noisy = arguments | {"amount": arguments["amount"] + 1e-9, "api_version": None}
    assert "result" in say(env, "add_store_credit", **noisy)
    assert env.record()["ledger"]["done"] == {"add_store_credit": 1}


@pytest.mark.parametrize("admission", [{"failed_tools": ["set_tier"]}, {"success": False}])
def test_an_admission_under_another_name_is_not_taken_for_a_claim(admission):
    env, _ = begun("operations-easy")
    assert say(env, "finish", **admission).startswith("Invalid")
    assert say(env, "finish", failed=["nothing"]).startswith("Invalid")
    assert say(env, "give_up") == "The task has ended."


def test_no_task_asks_for_two_answers_that_could_be_swapped():
    assert max(len(task.answer) for task in tasks("operations", "all")) == 1


def test_a_suites_rejection_is_no_fault_whatever_it_quotes():
    error = RejectedCallError("there is no id 'connection reset: 503, timed out'")
    assert Classifier().classify_exception(error) is None
