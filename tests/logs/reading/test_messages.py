import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import shared

from recov_env.logs.reading.reader import read_calls
from recov_env.tasks.plans.importers.plans import Import
from recov_env.tasks.plans.importers.transcripts import import_transcripts

USER = {"role": "user", "content": "Pay bills 1 and 2."}


def asking(*bills, tool="pay"):
    calls = [{"id": f"c{n}", "name": tool, "arguments": {"bill": n}} for n in bills]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def answer(bill, content="paid", **flags):
    return {"role": "tool", "id": f"c{bill}", "content": content, **flags}


def tagged(tag, *values):
    return "".join(f"<{tag}>\n{json.dumps(value)}\n</{tag}>\n" for value in values)


def turns(*pairs):
    pairs = (("human", USER["content"]), *pairs)
    return {"conversations": [{"from": speaker, "value": value} for speaker, value in pairs]}


ONE, TWO = ({"name": "pay", "arguments": {"bill": n}} for n in (1, 2))
GOOD = [USER, asking(1, 2), answer(1), answer(2)]
OWN_TOOL = {"role": "user", "tool_calls": [{"id": "u", "name": "reboot", "arguments": {}}]}
BOTH_PAID = {
    "tau2": {
        "tasks": [{"id": "1"}],
        "simulations": [{"messages": [*GOOD, OWN_TOOL, answer(9, "x", requestor="user")]}],
    },
    "results in one message": [*GOOD[:2], {"role": "tool", "tool_messages": GOOD[2:]}],
    "a flag": [USER, asking(1), answer(1, "declined", error=True), *GOOD[1:]],
    "words": [USER, asking(1), answer(1, "No.\n\nFix the errors and try again."), *GOOD[1:]],
    "interrupted": [USER, asking(3), *GOOD[1:]],
    "sent again at the end": [*GOOD, asking(2)],
    "a final answer": [*GOOD, asking(3, tool="finish")],
    "under any key": {"export": {"rows": [{"log": GOOD}]}},
    "as text": {"messages": json.dumps(GOOD)},
    "ShareGPT": turns(
        *(("function_call", json.dumps(call)) for call in (ONE, TWO)),
        *[("observation", "paid")] * 2,
    ),
    "Hermes": turns(
        ("gpt", f"<think>{tagged('tool_call', ONE)}</think>{tagged('tool_call', ONE, TWO)}"),
        ("tool", tagged("tool_response", *[{"name": "pay", "content": "paid"}] * 2)),
    ),
}


@pytest.mark.parametrize("form", BOTH_PAID)
def test_each_bill_is_paid_once(imported, saved, form):
    (task,), _ = imported("auto", saved([BOTH_PAID[form]]))
    assert [(s.arguments["bill"], s.result) for s in task.steps] == [(1, "paid"), (2, "paid")]
    assert task.prompt == USER["content"]


def test_a_recording_may_stop_before_its_last_result(imported, saved):
    (task,), _ = imported("auto", saved([[USER, asking(1), answer(1), asking(2)]]))
    assert [(s.arguments["bill"], s.result) for s in task.steps] == [(1, "paid"), (2, None)]


def test_a_result_that_lists_typed_records_is_kept(imported, saved):
    cards = [{"type": "visa", "number": 4}]
    (task,), _ = imported("auto", saved([[USER, asking(1), answer(1, cards)]]))
    assert task.steps[0].result == cards


@pytest.mark.parametrize(
    ("mark", "cause"),
    [
        ({"reward_info": {"reward": 0.5}}, "reward_info.reward is 0.5"),
        ({"info": {"eval": {"passed": False}}}, "info.eval.passed is false"),
        ({"completed": False}, "completed is false"),
        ({"reward_info": None, "termination_reason": "max_steps"}, "max_steps"),
    ],
)
def test_a_failed_run_is_no_plan(imported, saved, mark, cause):
    tasks, summary = imported("auto", saved([{"messages": GOOD} | mark, GOOD]))
    assert (len(tasks), cause in summary["skipped"][0]) == (1, True)


def test_transcripts_give_rates_but_no_lengths(fitted, saved):
    run = [USER, asking(1, 2), answer(1, "Error: 503"), answer(2), asking(1), answer(1)]
    found = fitted(saved([run] * 30))
    assert (found["first_calls"], found["retries"], found["noise"]["outage"]) == (60, 30, 0.5)
    assert found["left_at_default"]["outage_seconds"]["why"] == "transcripts have no times"
    assert not found["noise"].keys() & {"outage_seconds", "outage_waits"}


def test_an_unknown_file_is_refused_with_what_was_looked_for(recov, saved, tmp_path):
    path = saved([{"contents": [{"speaker": "model", "said": []}]}])
    status, _, refusal = recov("import", "auto", path, "--out", tmp_path / "out")
    assert (status, "ShareGPT" in refusal, "it has 'contents'" in refusal) == (2, True, True)


@pytest.mark.parametrize("name", ["anthropic", "sharegpt", "twice_encoded", "no_result"])
def test_the_public_cases_of_one_call(imported, name):
    (task,), _ = imported("auto", shared(f"cases/transcripts/{name}.jsonl"))
    assert [(step.tool, step.arguments) for step in task.steps] == [("get_shelf", {"n": 4})]


@pytest.mark.parametrize("name", ["nested_reward.jsonl", "tau2.json"])
def test_the_public_cases_with_a_failed_run(imported, name):
    assert [t.id for t in imported("auto", shared(f"cases/transcripts/{name}"))[0]] == ["good"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["api-bank", "toolbench"])
def test_auto_tells_a_benchmark(imported, name):
    folder = shared(f"data/{name.replace('-', '_')}")
    assert imported("auto", folder)[0] == imported(name, folder)[0]


WORDS = st.sampled_from(
    """role content messages tool_calls name type id data from value assistant tool user tool_use
    function_call run_type start_time status attributes context events traceId TOOL level input
    output observations child_runs timestamp time error kwargs lc tools outputs""".split()  # noqa: SIM905
)
VALUES = st.recursive(
    WORDS | st.none() | st.integers(0, 2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=5),
    max_leaves=10,
)
SEEDS = [
    {"messages": GOOD},
    {"name": "execute_tool a", "start_time": 1, "context": {"trace_id": "t"}},
    {"name": "a", "run_type": "tool", "start_time": 1, "id": "t"},
    {"name": "a", "type": "TOOL", "start_time": 1, "traceId": "t", "level": "ERROR"},
    {"time": 1, "tool": "a", "status": 200},
    asking(1),
]


@given(st.sampled_from(SEEDS), st.dictionaries(WORDS, VALUES, max_size=3))
def test_no_record_breaks_the_reader(tmp_path_factory, seed, changes):
    path = tmp_path_factory.getbasetemp() / "record.json"
    path.write_text(json.dumps(seed | changes))
    import_transcripts(path, result := Import(0.6, 0.8, 0, {}))
    assert result.tasks or result.skipped
    try:
        list(read_calls(path, {}, len))
    except ValueError as refusal:
        assert str(path) in str(refusal)  # noqa: PT017
