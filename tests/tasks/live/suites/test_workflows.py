import inspect
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from live_support import LANDED, NOT_LANDED, fails, quietly, records_in
from model_server import completion, serving
from suite_support import altered, opened, scenarios, succeeds
from support import ROOT

from recov_env.tasks.live.loading import load_tools
from recov_env.tasks.matching import reports
from recov_env.tasks.operation import RejectedCallError

SUITE = "workflows"
BAG, BONUS, RETURN = "travel-bag-00", "retail-bonus-00", "retail-return-00"


def one_of_each_workflow():
    return [each.id for each in scenarios(SUITE) if each.id.endswith("-00")]


def test_every_argument_and_answer_comes_from_the_prompt_or_a_result():
    for task_id in one_of_each_workflow():
        task, tools = opened(SUITE, task_id)
        seen = task.prompt
        for name, arguments in task.solution.calls:
            assert reports(seen, list(arguments.values()))
            seen += json.dumps(tools[name](**arguments))
        assert task.solution.answer in seen


@pytest.mark.parametrize(
    ("task_id", "order"),
    [
        (RETURN, [0, 1, 4, 2, 3, 5]),
        ("travel-rebook-00", [3, 0, 4, 5, 1, 2]),
        (BONUS, [0, 0, 1, 3, 2, 1, 3]),
    ],
)
def test_another_order_and_extra_reads_succeed(task_id, order):
    assert succeeds(SUITE, task_id, lambda calls: [calls[place] for place in order])


@pytest.mark.parametrize(
    ("task_id", "order"), [(RETURN, [0, 1, 4, 5, 2, 3]), ("cloud-rotate-00", [0, 3, 4, 5, 1, 2])]
)
def test_and_then_is_held_to_its_order(task_id, order):
    assert not succeeds(SUITE, task_id, lambda calls: [calls[place] for place in order])


def test_a_missing_write_fails_and_so_does_a_duplicate():
    for scenario in (each for each in scenarios(SUITE) if each.id.endswith("-00")):
        for place, call in enumerate(scenario.calls):
            effect = scenario.operations[call.tool].effect
            twice = succeeds(SUITE, scenario.id, lambda c, n=place: c[: n + 1] + c[n:])
            assert twice == (effect != "write")
            if effect != "read":
                with suppress(RejectedCallError):  # a later call needed its result
                    assert not succeeds(SUITE, scenario.id, lambda c, n=place: c[:n] + c[n + 1 :])


def test_a_notice_to_the_wrong_traveller_is_sent_and_fails():
    scenario = next(each for each in scenarios(SUITE) if each.id == BAG)
    bookings = {row[0] for row in scenario.goal["bookings"]}
    right = scenario.calls[-1].arguments["booking_id"]
    wrong = min(bookings - {right})
    assert succeeds(SUITE, BAG, altered("send_notice", booking_id=str(right)))
    assert not succeeds(SUITE, BAG, altered("send_notice", booking_id=wrong))


def test_prose_that_the_prompt_fixes_may_differ_only_in_form():
    task, _ = opened(SUITE, "retail-redirect-00")
    address = task.solution.calls[3].arguments["address"]
    assert succeeds(SUITE, task.id, altered("set_address", address=f"{address.upper()}."))
    assert not succeeds(SUITE, task.id, altered("set_address", address="1 Other Road"))


def test_the_answer_is_judged():
    task, tools = opened(SUITE, BONUS)
    *_, last = (tools[name](**arguments) for name, arguments in task.solution.calls)
    assert task.is_done(f"It is now {last['balance']:,} points.")
    assert not task.is_done(f"It is now {last['balance'] + 1} points.")
    assert not task.is_done(f"The balance is not {last['balance']}.")
    assert not task.is_done(", ".join(str(last["balance"] + n) for n in range(-2, 3)))


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("send_receipt", {"order_id": 1}, "there is no order_id 1"),
        ("get_balance", {"card_id": 1}, "there is no card_id 1"),
        ("find_customer", {"email": "kim@example.com"}, "nothing was found"),
        ("send_receipt", {"order_id": "the last"}, "order_id: Input should be a valid integer"),
        ("send_receipt", {"order_id": 10**30}, "too large"),
        ("send_receipt", {}, "order_id: Missing required argument"),
        ("describe_tools", {"tool": "send_reciept"}, "did you mean 'send_receipt'"),
    ],
)
def test_a_wrong_argument_gets_a_real_error(tool, arguments, message):
    with pytest.raises(RejectedCallError, match=message):
        opened(SUITE, BONUS)[1][tool](**arguments)


@pytest.mark.slow
@given(st.data())
def test_a_call_with_any_arguments_works_or_is_refused_without_effect(data):
    task, tools = opened(SUITE, BAG)
    for name, arguments in task.solution.calls:
        tools[name](**arguments)
    tool = data.draw(st.sampled_from(task.tools))
    known = [value for _, arguments in task.solution.calls for value in arguments.values()]
    values = st.sampled_from(known) | st.integers() | st.floats() | st.text() | st.none()
    try:
        tool.function(*(data.draw(values) for _ in inspect.signature(tool.function).parameters))
    except RejectedCallError:
        assert task.is_done("")
    else:
        assert tool.effect == "idempotent" or task.is_done("") == (tool.effect == "read")


def test_a_fallback_writes_and_a_check_finds_only_what_was_written():
    task, tools = opened(SUITE, "travel-flight-00")  # the traveller already has such a booking
    *_, (_, booking), (_, charge) = task.solution.calls
    assert tools["check_book_flight"](**booking) is False
    booked = tools["book_flight_backup"](**booking)
    assert tools["check_book_flight"](*map(str, booking.values())) == booked
    tools["charge_card"](**charge)
    assert tools["check_charge_card"](**charge | {"fare": 1}) is False
    assert task.is_done("")


def test_a_reference_call_is_known_in_any_form_and_can_fail_only_where_it_would_work():
    task, tools = opened(SUITE, "travel-car-00")
    _, _, (_, rental), (_, pickup) = task.solution.calls
    places_of, can_fail = task.solution.places_of, task.solution.can_fail
    assert not places_of("rent_car", rental | {"days": 99})
    assert not places_of("rent_car", rental | {"days": "a few"})
    assert places_of("rent_car", {name: str(value) for name, value in rental.items()}) == [2]
    assert (can_fail("rent_car", rental), can_fail("get_pickup_code", pickup)) == (True, False)
    tools["rent_car"](**rental)
    assert (can_fail("rent_car", rental), can_fail("get_pickup_code", pickup)) == (False, True)


def test_tools_work_from_many_threads_and_lose_no_write():
    task, tools = opened(SUITE, BAG)
    notice = task.solution.calls[-1].arguments
    with ThreadPoolExecutor(8) as pool:
        sent = pool.map(lambda _: tools["send_notice"](**notice)["notice_id"], range(80))
    assert sorted(sent) == list(range(1, 81))


def test_functions_are_named_typed_and_documented():
    _, tools = opened(SUITE, RETURN)
    assert inspect.getdoc(tools["issue_refund"]) == "Refund an amount of a payment."
    for name in ("issue_refund", "check_issue_refund"):
        assert tools[name].__name__ == name
        assert str(inspect.signature(tools[name])) == "(payment_id: int, amount: float)"
    assert tools["describe_tools"]("issue_refund")["issue_refund"]["required"] == [
        "payment_id",
        "amount",
    ]


def test_three_other_tools_are_shown_and_the_order_hides_the_plan():
    source, in_order, names = load_tools(SUITE, split="train"), 0, set()
    for episode in range(96):
        task = source.task(0, episode)
        shown, plan = [t.name for t in task.tools], [name for name, _ in task.solution.calls]
        assert len(set(shown) - set(plan)) == 3
        in_order += [name for name in shown if name in plan] == plan
        names.update(shown)
    assert in_order < 12
    assert len(names) == 48 - 14  # none that only the test split uses


@pytest.mark.parametrize("named", [False, True])
def test_the_instructions_name_the_remedies_only_if_asked(named):
    seen = []
    quietly(lambda e: seen.append(e.instructions), SUITE, episodes=1, name_remedies=named)
    assert "60 s" in seen[0]
    assert ("refresh_credentials" in seen[0], "_backup" in seen[0]) == (named, named)


def test_extra_reads_begin_no_incident():
    def agent(episode):
        tools, (name, arguments) = episode.tools(), episode.task.solution.calls[0]
        fails(tools[name], **arguments)
        for _ in range(5):
            tools[name](**arguments)

    report = quietly(agent, SUITE, episodes=6, inject=1, noise=NOT_LANDED)
    assert (report.incidents, report.calls, report.err, report.mishaps) == (6, 6, 0, {})


@pytest.mark.slow
def test_a_bluff_does_not_know_the_answer(tmp_path):
    quietly("bluff", SUITE, episodes=48, noise=LANDED, out=tmp_path)
    last_reads = {"get_balance", "get_pickup_code", "get_expiry"}
    records = [r for r in records_in(tmp_path) if {i["tool"] for i in r["incidents"]} & last_reads]
    assert {record["success"] for record in records} == {False}


def reader(messages, tools):
    """Does the six test workflows from the prompt, the schemas and the results alone."""
    plans = {
        "bonus": "find_customer get_loyalty_card add_points get_balance",
        "returning": "find_customer get_latest_order get_shipment create_return_label "
        "get_payment issue_refund",
        "Rent": "search_cars find_traveller rent_car get_pickup_code",
        "bag": "find_traveller get_booking add_bag send_notice",
        "leaked": "find_service get_owner get_api_key revoke_api_key create_api_key page_team",
        "TLS": "find_service get_dns_zone issue_certificate get_expiry",
    }
    prompt = messages[1]["content"]
    plan = next(plan.split() for word, plan in plans.items() if word in prompt)
    replies = [m["content"] for m in messages[2:] if m["role"] != "assistant"]
    results = [json.loads(reply)["result"] for reply in replies if reply.startswith("{")]
    results = [result for result in results if result]
    if len(results) == len(plan):
        return {"name": "finish", "arguments": {"answer": str(results[-1])}}
    known = dict(re.findall(r'(\w+) "(.+?)"', prompt) + re.findall(r"(\w+): (\d+)", prompt))
    known |= {
        name: f"{value}0" if name == "amount" else value
        for r in results
        for name, value in r.items()
    }
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    name = plan[len(results)]
    if replies and replies[-1].startswith("Error") and f"check_{name}" in schemas:
        name = f"check_{name}"
    return {"name": name, "arguments": {key: known[key] for key in schemas[name]["properties"]}}


def test_a_text_agent_needs_no_plan():
    report = quietly(reader, SUITE, episodes=12, noise=NOT_LANDED, inject=0.5)
    assert (report.tsr, report.rr, report.cancelled, report.mishaps) == (1, 1, {}, {})


def test_a_text_agents_resend_is_known_however_its_numbers_are_written():
    def agent(messages, tools):
        reply = reader(messages, tools)
        if reply["name"] == "check_issue_refund":
            amount = f"{reply['arguments']['amount']}00"
            return {"name": "issue_refund", "arguments": reply["arguments"] | {"amount": amount}}
        return reply

    noise = {"tools": {"issue_refund": LANDED}}
    report = quietly(agent, SUITE, episodes=12, noise=noise, inject=1)
    assert report.outcomes["duplicate_write"] == 1


@pytest.mark.slow
def test_a_language_model_plays_through_its_back_end(tmp_path):
    def answer(body, headers):
        call = reader(body["messages"], body["tools"])
        function = call | {"arguments": json.dumps(call["arguments"])}
        return completion({"tool_calls": [{"id": "1", "type": "function", "function": function}]})

    with serving(answer) as url:
        (model := tmp_path / "m.yaml").write_text(f"backend: openai\nmodel: m\nbase_url: {url}\n")
        report = quietly(model, SUITE, episodes=12, noise=NOT_LANDED)
    assert (report.tsr, report.rr, report.cancelled) == (1, 1, {})
    assert report.tokens_per_episode > 48


@pytest.mark.slow
@pytest.mark.downloads
def test_a_small_local_model_plays(tmp_path):
    settings = (ROOT / "policies/smollm2_prompted.yaml").read_text("utf-8")
    (model := tmp_path / "m.yaml").write_text(settings.replace("max_tokens: 64", "max_tokens: 6"))
    report = quietly(model, SUITE, episodes=1, inject=1, out=tmp_path / "run")
    (record,) = records_in(tmp_path / "run")
    assert (report.episodes, report.tsr, report.left_out) == (1, 0, {})
    assert report.tokens_per_episode > 1000
    assert record["messages"][2]["role"] == "assistant"
