import inspect
import json
import sys
from collections import Counter
from contextlib import suppress

import pytest
from live_support import MAY_HAVE_LANDED, quietly
from model_server import completion, serving
from suite_support import altered, needs_bfcl, opened, scenarios, succeeds

from recov_env.tasks.live.loading import load_tools
from recov_env.tasks.live.suites import bfcl
from recov_env.tasks.operation import RejectedCallError
from recov_env.tasks.plans.importers.bfcl import import_bfcl
from recov_env.tasks.plans.importers.plans import Import

pytestmark = [pytest.mark.slow, needs_bfcl]

SUITE = "bfcl"
FILES, MESSAGE, TWEET, SUPPORT, SIGN_IN = (f"multi_turn_base_{n}" for n in (39, 40, 4, 186, 172))


def without(*tools):
    return lambda calls: [call for call in calls if call.tool not in tools]


def test_a_missing_package_is_one_line_with_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "bfcl_eval", None)
    with pytest.raises(ImportError, match=r"^[^\n]*pip install --no-deps bfcl-eval$"):
        bfcl.select("test")


def test_every_task_is_played_or_counted_in_the_importers_split():
    import_bfcl(bfcl._questions(), imported := Import(0, 0, 0, {}))
    for split in ("train", "test"):
        source = load_tools(SUITE, split=split)
        played, left_out = source.selection
        expected = [task.id for task in imported.tasks.values() if task.split == split]
        assert sorted([*(each.id for each in played), *left_out]) == sorted(expected)
        assert source.to_dict()["tasks_left_out"] == len(left_out)
    reasons = Counter(load_tools(SUITE, split="all").selection.left_out.values())
    assert (len(scenarios(SUITE)), reasons["its reference calls change nothing"]) == (166, 8)


def test_bfcls_own_checker_accepts_each_solution():
    from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_checker, multi_turn_utils

    def final_state(record, calls, who):
        world = record["initial_config"], record["involved_classes"]
        return multi_turn_utils.execute_multi_turn_func_call(calls, *world, who, record["id"])[1]

    def by_id(path):
        return {r["id"]: r for r in map(json.loads, path.read_text("utf-8").splitlines())}

    path = bfcl._questions()
    records, answers = by_id(path), by_id(path.parent / "possible_answer" / path.name)
    for scenario in scenarios(SUITE):
        record, turns = records[scenario.id], answers[scenario.id]["ground_truth"]
        ours = [f"{tool}(**{dict(arguments)!r})" for tool, arguments in scenario.calls]
        theirs = [call for turn in turns for call in turn]
        states = final_state(record, ours, "ours"), final_state(record, theirs, "theirs")
        assert multi_turn_checker.state_checker(*states)["valid"], scenario.id


def test_reads_can_be_added_or_left_out_in_every_task():
    for scenario in scenarios(SUITE):
        task, tools = opened(SUITE, scenario.id)
        reads = [tool for tool in task.tools if tool.effect == "read"]
        for tool in (each for each in reads if not inspect.signature(each.function).parameters):
            with suppress(RejectedCallError):
                tool.function()
        for name, arguments in without(*(tool.name for tool in reads))(task.solution.calls):
            tools[name](**arguments)
        assert task.is_done(""), scenario.id


def test_another_order_succeeds():
    assert succeeds(SUITE, FILES, lambda c: [*c[:2], *c[6:8], *c[4:6], *c[2:4]])
    assert succeeds(SUITE, MESSAGE, lambda calls: [*calls[-2:], *calls[:-2]])
    tags = ["#PlansChanged", "#Travel"]
    assert succeeds(SUITE, SUPPORT, altered("post_tweet", tags=tags))


def test_a_message_to_the_wrong_person_fails():
    assert not succeeds(SUITE, MESSAGE, altered("send_message", receiver_id="USR003"))


def test_prose_may_be_reworded_unless_the_prompt_fixes_it():
    assert succeeds(SUITE, TWEET, altered("post_tweet", content="Here is the sorted report"))
    assert succeeds(
        SUITE, MESSAGE, altered("send_message", message="The report has been finalized")
    )
    assert not succeeds(SUITE, MESSAGE, altered("send_message", message="It is done."))
    task, _ = opened(SUITE, TWEET)
    assert task.solution.places_of(
        "post_tweet", task.solution.calls[-1].arguments | {"content": "Sorted it"}
    )


def test_writes_that_leave_no_trace_in_the_service_are_still_judged():
    assert not succeeds(SUITE, SUPPORT, without("contact_customer_support"))
    undone = "book_flight", "retrieve_invoice", "cancel_booking"
    assert not succeeds(SUITE, "multi_turn_base_191", without(*undone))


def test_signing_in_twice_shifts_no_id():
    assert succeeds(SUITE, SIGN_IN, lambda calls: [calls[0], *calls])


@pytest.mark.parametrize(
    ("task_id", "tool", "arguments", "message"),
    [
        (FILES, "cat", ["nothing.txt"], "No such file"),
        ("multi_turn_base_50", "lockDoors", [True, ["boot"]], "KeyError: 'boot'"),
        ("multi_turn_base_27", "get_user_tickets", [], "not authenticated"),
        ("multi_turn_base_50", "fillFuelTank", ["a lot"], "valid number"),
    ],
)
def test_an_error_is_raised_however_the_service_gives_it(task_id, tool, arguments, message):
    with pytest.raises(RejectedCallError, match=message):
        opened(SUITE, task_id)[1][tool](*arguments)


def test_a_folder_that_is_copied_into_itself_only_fails_the_task():
    task, tools = opened(SUITE, FILES)
    tools["mkdir"]("a")
    tools["cp"]("a", "a")
    assert not task.is_done("")


def test_episodes_share_nothing():
    for _ in range(2):
        tools = opened(SUITE, TWEET)[1]
        tweet = tools["post_tweet"]("Hello")
        assert tweet["mentions"] == []
        tools["mention"](tweet["id"], ["@kim"])


def test_a_call_that_cannot_be_repeated_or_told_from_another_begins_no_incident():
    task, _ = opened(SUITE, FILES)
    assert not task.solution.can_fail(*task.solution.calls[0])  # a second mkdir is refused
    task, tools = opened(SUITE, MESSAGE)
    login, message = task.solution.calls[-2:]
    tools[login.tool](**login.arguments)
    assert task.solution.can_fail(*message)
    tools["send_message"]("USR002", "Hello there")
    assert not task.solution.can_fail(*message)


def test_a_language_model_plays_through_its_back_end(tmp_path):
    solutions = {each.prompt: each.calls for each in scenarios(SUITE)}

    def answer(body, headers):
        """Makes the reference calls, and after an error uses the check if there is one."""
        _, prompt, *rest = body["messages"]
        replies = [message["content"] for message in rest if message["role"] == "tool"]
        done = sum(reply.startswith("{") and reply != '{"result": false}' for reply in replies)
        name, arguments = [*solutions[prompt["content"]], ("finish", {})][done]
        names = [tool["function"]["name"] for tool in body["tools"]]
        if replies and replies[-1].startswith("Error") and f"check_{name}" in names:
            name = f"check_{name}"
        function = {"name": name, "arguments": json.dumps(arguments)}
        return completion({"tool_calls": [{"id": "1", "type": "function", "function": function}]})

    with serving(answer) as url:
        (model := tmp_path / "m.yaml").write_text(f"backend: openai\nmodel: m\nbase_url: {url}\n")
        report = quietly(model, SUITE, episodes=12, inject=1, noise=MAY_HAVE_LANDED)
    assert (report.cancelled, report.mishaps, report.left_out) == ({}, {}, {})
    assert report.tsr > 0.7
    assert report.incidents > 30
