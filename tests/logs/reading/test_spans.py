import json
import random

import pytest

START = 1_790_000_000


def span(name, at, error=None, trace="t", parent="root", lasts=0.5, **attributes):
    return {
        "name": name,
        "context": {"trace_id": trace, "span_id": f"{name}@{at}" if parent else "root"},
        "parent_id": parent,
        "start_time": START + at,
        "end_time": START + at + lasts,
        "status": {"status_code": "ERROR" if error else "UNSET", "description": error},
        "attributes": attributes,
    }


def call(tool, at, error=None, arguments=None, result="{}", **more):
    given = {"gen_ai.tool.call.arguments": json.dumps(arguments or {"n": 1})}
    return span(f"execute_tool {tool}", at, error, **given, **{"output.value": result}, **more)


def root(trace="t", error=None):
    return span("agent", 0, error, trace, parent=None, lasts=99, **{"input.value": f"Do {trace}."})


def counts(found):
    return found["first_calls"], found["retries"]


def test_only_tool_spans_are_calls_and_unset_is_a_success(fitted, saved):
    chat = span("chat", 1, "429", **{"gen_ai.operation.name": "chat", "gen_ai.tool.name": "pay"})
    handled = call("pay", 2) | {"events": [{"name": "exception", "attributes": {}}]}
    found = fitted(saved([chat, handled, call("pay", 3, "timed out"), root(error="503")]))
    assert (found["rows"], found["noise"]["timeout"], found["noise"]["rate_limit"]) == (2, 0.5, 0)


def test_a_span_gives_its_status_its_exception_and_its_hint(fitted, saved):
    hint = {"error.type": "429", "http.response.header.retry-after": ["7"]}
    thrown = {"name": "exception", "attributes": {"exception.type": "httpx.ReadTimeout"}}
    spans = [call("get_a", n, trace=str(n), **hint) for n in range(20)]
    found = fitted(saved([*spans, call("get_b", 1, " ") | {"events": [thrown]}]))
    assert found["noise"]["retry_after_seconds"] == [[7, 1]]
    assert found["tools"]["get_b"]["rates"]["timeout"] == 1


@pytest.mark.parametrize(
    "error",
    [
        "OSError('503')Traceback (most recent call last):\n  get(timeout=5)\nOSError: 503",
        "Traceback (most recent call last):\n  on_rate_limit_exceeded()\nHTTPError: 503",
    ],
)
def test_the_source_in_a_traceback_is_not_the_error(fitted, saved, error):
    assert fitted(saved([call("pay", 1, error)]))["noise"]["outage"] == 1


def test_a_call_is_a_retry_only_of_one_that_has_ended_in_its_own_trace(fitted, saved):
    beside = [call("get", 1, "503", {"n": 1}, lasts=2), call("get", 2, arguments={"n": 2})]
    assert counts(fitted(saved(beside))) == (2, 0)
    assert counts(fitted(saved([*beside, call("get", 4)]))) == (2, 1)
    assert counts(fitted(saved([call("get", 1, "503"), call("get", 4, trace="u")]))) == (2, 0)


def test_spans_that_are_each_a_trace_are_tied_by_time(fitted, saved):
    spans = [call("get", 1, "503", parent=None), call("get", 4, trace="u", parent=None)]
    assert counts(fitted(saved(spans))) == (1, 1)


def test_a_call_that_is_recorded_twice_counts_once(fitted, imported, saved):
    outer = call("pay", 1, lasts=1)
    path = saved([outer, call("pay", 1.1, parent=outer["context"]["span_id"]), outer, root()])
    assert (fitted(path)["rows"], len(imported("auto", path)[0][0].steps)) == (1, 1)


def test_interleaved_traces_become_plans_in_the_order_of_their_starts(imported, saved):
    spans = [root("a"), root("b"), root("c", "MaxTurnsExceeded")]
    for trace in "abc":
        slow = call("get_x", 1, trace=trace, lasts=9)
        inner = call("get_inner", 3, trace=trace, parent=slow["context"]["span_id"])
        caught = call("pay", 11, trace=trace, result="Error executing tool pay: no")
        spans += [slow, inner, call("get_y", 2, trace=trace), caught, call("pay", 12, trace=trace)]
    random.Random(0).shuffle(spans)
    tasks, summary = imported("auto", saved(spans))
    assert {task.prompt: [step.tool for step in task.steps] for task in tasks} == {
        f"Do {trace}.": ["get_x", "get_y", "pay"] for trace in "ab"
    }
    (skipped,) = summary["skipped"]
    assert "trace c: the run is marked as failed: 'agent' ended in 'MaxTurnsExceeded'" in skipped


def test_a_trace_with_a_span_that_cannot_be_read_is_no_plan(imported, saved):
    spans = [root(), call("pay", 1) | {"start_time": "noon"}, call("get", 2)]
    tasks, summary = imported("auto", saved([*spans, call("get", 2, trace="u")]))
    assert [task.id for task in tasks] == ["u"]
    assert "line 2: the time 'noon' cannot be read" in summary["skipped"][0]


def test_spans_of_no_convention_are_refused_until_their_field_is_named(fitted, saved):
    path = saved([span("rpc", 1, "503", **{"my.tool": "pay"}), root()])
    assert "none has gen_ai.operation.name execute_tool" in fitted(path)
    assert "no span" in fitted(path, "--column", "tool=attributes.other")
    found = fitted(path, "--column", "tool=attributes.my.tool")
    assert (list(found["tools"]), found["noise"]["outage"]) == (["pay"], 1)


@pytest.mark.parametrize(("status", "rate"), [("timeout", 1), (504, 1), (200, 0), ("Success", 0)])
def test_a_status_that_is_not_opentelemetrys_own_is_still_read(fitted, saved, status, rate):
    assert fitted(saved([call("pay", 1) | {"status": status}]))["noise"]["timeout"] == rate


def test_phoenix_rows(fitted, saved):
    row = {"name": "x", "span_kind": "TOOL", "start_time": START * 1000, "status_code": "ERROR"}
    row |= {"status_message": "503", "context.span_id": "a", "attributes.tool.name": "pay"}
    found = fitted(saved([row, row | {"span_kind": "LLM", "context.span_id": "b"}]))
    assert (found["rows"], found["tools"]["pay"]["rates"]["outage"]) == (1, 1)


def observation(kind, name, second, level="DEFAULT", **fields):
    return {
        **{"id": f"o{second}", "traceId": "t", "parentObservationId": "o0" if second else None},
        **{"type": kind, "name": name, "level": level, "statusMessage": None},
        **{"startTime": f"2026-01-01T00:00:0{second}.000Z", "endTime": None, **fields},
    }


REFUND = json.dumps({"args": [], "kwargs": {"order": 17}})
OBSERVATIONS = [
    observation("TOOL", "refund", 3, input=REFUND, output='{"id": 5}'),
    observation("TOOL", "refund", 2, "Error", input=REFUND, statusMessage="Request timed out."),
    observation("GENERATION", "chat", 1, "ERROR", statusMessage="429"),
    observation("AGENT", "agent", 0, input='"Refund order 17."'),
]
TRACE = {"id": "t", "timestamp": "2026-01-01T00:00:00Z", "observations": OBSERVATIONS}


def in_snake_case(row):
    return {"".join(f"_{c.lower()}" if c.isupper() else c for c in k): v for k, v in row.items()}


@pytest.mark.parametrize(
    "export",
    [[{"data": OBSERVATIONS, "meta": {}}], [*map(in_snake_case, OBSERVATIONS)], [[TRACE]]],
    ids=["API", "blob storage", "whole traces"],
)
def test_langfuse(fitted, imported, saved, export):
    found, ((task,), _) = fitted(saved(export)), imported("auto", saved(export))
    assert (counts(found), found["noise"]["timeout"]) == ((1, 1), 1)
    assert [(step.arguments, step.result) for step in task.steps] == [({"order": 17}, {"id": 5})]
    assert task.prompt == "Refund order 17."


def test_a_low_score_fails_a_trace(recov, saved, tmp_path):
    path = saved([TRACE | {"scores": [{"name": "success", "value": 0}]}])
    assert "scores.success is 0" in recov("import", "auto", path, "--out", tmp_path / "out")[2]


def test_observations_with_no_level_are_refused(fitted, saved):
    rows = [{key: value for key, value in row.items() if key != "level"} for row in OBSERVATIONS]
    assert "no `level`" in fitted(saved(rows[:2]))
    assert "level must be one of" in fitted(saved([OBSERVATIONS[0] | {"level": "FATAL"}]))
