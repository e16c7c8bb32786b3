"""The same run gives the same plan and the same rates, whichever SDK has recorded it."""

import csv
import functools
import io
import json

import pytest
import trace_support as sdk
from trace_support import CALLS, ORDER, PROBLEM, PROMPT, REFUND

pytestmark = pytest.mark.slow

RESULTS = [json.dumps(ORDER), PROBLEM, json.dumps(REFUND)]
SPANS = {
    "pydantic_ai": functools.cache(sdk.pydantic_ai_spans),
    "openinference": functools.cache(sdk.openinference_spans),
}


@pytest.fixture
def check(imported, fitted, saved):
    def run(content, name="export.jsonl"):
        path = saved(content, name)
        (task,), summary = imported("auto", path)
        assert [(step.tool, step.arguments, step.result) for step in task.steps] == [
            (*CALLS[0], ORDER),
            (*CALLS[2], REFUND),
        ]
        assert (task.prompt, task.steps[1].uses) == (PROMPT, {"payment": "payment"})
        assert (summary["dropped_calls"], summary["skipped"]) == (1, [])
        found = fitted(path)
        assert (found["rows"], found["first_calls"], found["retries"]) == (3, 2, 1)
        assert found["tools"]["refund"]["rates"]["outage"] == 1
        return task

    return run


@pytest.mark.parametrize(
    "encode", [sdk.as_console, sdk.as_lines, sdk.as_otlp, sdk.as_protobuf_json]
)
@pytest.mark.parametrize("tracer", SPANS)
def test_opentelemetry(check, tracer, encode):
    check(encode(SPANS[tracer]()))


def test_a_trace_gives_the_schemas_that_the_model_saw(check):
    task = check(sdk.as_lines(SPANS["pydantic_ai"]()))
    assert task.tools[0]["function"]["description"] == "Look up an order."


def test_a_trace_without_content_gives_a_plan_and_says_so(imported, saved):
    spans = sdk.pydantic_ai_spans(include_content=False)
    (task,), summary = imported("auto", saved(sdk.as_lines(spans)))
    assert [step.tool for step in task.steps] == ["get_order", "refund"]
    assert "capture content" in summary["notes"]


@functools.cache
def langsmith_tree():
    from langsmith.schemas import Run

    def stored(run):
        fields = run.model_dump(exclude={"child_runs", "attachments"})
        return Run(**fields, child_runs=[stored(child) for child in run.child_runs])

    return stored(sdk.langsmith_root()).model_dump(mode="json")


def flat(run):
    yield from (each for child in run["child_runs"] for each in flat(child))
    yield run | {"child_runs": None}


def test_langsmith(check):
    runs = list(flat(langsmith_tree()))
    for content in ([langsmith_tree()], runs, [{"runs": runs[::-1], "cursors": {}}]):
        check(content)


def test_langsmith_as_csv(check):
    runs, text = list(flat(langsmith_tree())), io.StringIO()
    writer = csv.DictWriter(text, runs[0])
    writer.writeheader()
    writer.writerows(runs)
    check(text.getvalue(), "runs.csv")


@pytest.mark.parametrize("form", ["dumpd", "messages_to_dict", "model_dump", "openai"])
def test_langchain(check, form):
    from langchain_core.load import dumpd
    from langchain_core.messages import convert_to_openai_messages, messages_to_dict

    dump = {
        "dumpd": dumpd,
        "messages_to_dict": messages_to_dict,
        "model_dump": lambda messages: [message.model_dump() for message in messages],
        "openai": convert_to_openai_messages,  # with no flag, so only the words tell
    }[form]
    messages = dump(sdk.langchain_run())
    for content in ([{"messages": messages}], [messages], messages):
        check(content)


def test_anthropic(check):
    from anthropic.types import Message, ToolParam, ToolResultBlockParam, ToolUseBlock, Usage

    messages = [{"role": "user", "content": PROMPT}]
    for n, ((name, arguments), result) in enumerate(zip(CALLS, RESULTS, strict=True)):
        use = ToolUseBlock(type="tool_use", id=f"t{n}", name=name, input=arguments)
        usage = Usage(input_tokens=1, output_tokens=1)
        reply = Message(
            id="m", type="message", role="assistant", model="m", content=[use], usage=usage
        )
        block = ToolResultBlockParam(
            type="tool_result",
            tool_use_id=use.id,
            content=[{"type": "text", "text": result}],
            is_error=result == PROBLEM,
        )
        messages += [reply.model_dump(), {"role": "user", "content": [block]}]
    schema = {"type": "object", "properties": {"order": {"type": "integer"}}}
    tools = [ToolParam(name="get_order", input_schema=schema)]
    task = check([{"request": {"messages": messages, "tools": tools}}])
    assert task.tools[0]["function"]["parameters"] == schema
    check([{"sessionId": "s", "type": each["role"], "message": each} for each in messages])


def test_responses_items(check):
    from agents import RunContextWrapper, default_tool_error_function
    from openai.types.responses import ResponseFunctionToolCall, ResponseReasoningItem
    from openai.types.responses.response_input_param import FunctionCallOutput

    failure = default_tool_error_function(RunContextWrapper(None), RuntimeError(PROBLEM))
    items = [ResponseReasoningItem(id="r", type="reasoning", summary=[]).model_dump()]
    for n, ((name, arguments), result) in enumerate(zip(CALLS, RESULTS, strict=True)):
        call = ResponseFunctionToolCall(
            type="function_call", call_id=f"c{n}", name=name, arguments=json.dumps(arguments)
        )
        output = result if result != PROBLEM else f"{failure} {PROBLEM}"
        answer = FunctionCallOutput(type="function_call_output", call_id=f"c{n}", output=output)
        items += [call.model_dump(), answer]
    asked = {"role": "user", "content": [{"type": "input_text", "text": PROMPT}]}
    check([[asked, *items]])
    check([{"input": PROMPT, "output": items, "tools": [{"type": "web_search"}]}])
