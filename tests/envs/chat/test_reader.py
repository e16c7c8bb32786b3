import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import shared

from recov_env._util.json_values import JsonSchema
from recov_env.envs.chat.reader import ToolCall, read_reply
from recov_env.tasks.matching import match_arguments, reports

TOOLS = {"get", "wait"}
CALL = '{"name": "get", "arguments": {"id": 3}}'
GET, WAIT = ToolCall("get", {"id": 3}), ToolCall("wait", {})


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"I will look it up.\n```json\n{CALL}\n```",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"<tool_call>{CALL[:-1]}",
        f'<think>Or {{"name": "wait"}}?</think>{CALL}',
        f'Or {{"name": "wait"}}?</think>{CALL}',
        f"<think>I should send {CALL}",
        f"[TOOL_CALLS] [{CALL}]",
        '[TOOL_CALLS]get[ARGS]{"id": 3}',
        '<|python_tag|>{"name": "get", "parameters": {"id": 3}}',
        '<function=get>{"id": 3}</function>',
        '<|channel|>commentary to=functions.get <|constrain|>json<|message|>{"id": 3}<|call|>',
        'function<\uff5ctool\u2581sep\uff5c>get\n```json\n{"id": 3}\n```',
        'Thought: look.\nAction: get\nAction Input: {"id": 3}',
        '{"name": "get", "arguments": "{\\"id\\": 3}"}',
        '{"tool_calls": [{"function": {"name": "functions.get", "arguments": "{\\"id\\": 3}"}}]}',
        '{"action": "get", "action_input": {"id": 3}}',
        '{"tool": "get", "id": 0, "args": {"id": 3}}',
        "{'name': 'get', 'arguments': {'id': 3,},}",
        '{name: "get", arguments: {id: 3}}',
        "[get(id=3)]",
        json.dumps({"name": "get", "arguments": json.dumps('{"id": 3}')}),
        '<|tool_call_begin|>functions.get:12<|tool_call_argument_begin|>{"id": 3}<|tool_call_end|>',
        "<|tool_call>call:get{id:3}<tool_call|>",
        'print(get({"id": 3}))',
    ],
)
def test_shapes_that_models_emit(text):
    assert read_reply(text, TOOLS).calls == [GET]


@pytest.mark.parametrize(
    "text",
    [
        "<tool_call>\n<function=get>\n<parameter=id>\n3\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>get\n<arg_key>id</arg_key>\n<arg_value>3</arg_value>\n</tool_call>",
    ],
)
def test_tagged_parameters_are_strings(text):
    assert read_reply(text, TOOLS).calls == [ToolCall("get", {"id": "3"})]


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (f'<tool_call>{CALL}</tool_call><tool_call>{{"name": "wait"}}</tool_call>', [GET, WAIT]),
        (f"wait()\n{CALL}; {CALL}", [WAIT, GET, GET]),
        ("`wait`", [WAIT]),
        ("I would wait (for a while).", []),
        ('{"result": {"id": 3}}', []),
        ('{"name": "get", "arguments": "id is 3"}', [ToolCall("get", None)]),
        ("get(id=__import__('os').getpid())", [ToolCall("get", None)]),
        ("", []),
    ],
)
def test_several_calls_and_none(text, calls):
    assert read_reply(text, TOOLS).calls == calls


_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(st.dictionaries(st.text(), _json, max_size=4))
def test_any_arguments_come_back_whole(arguments):
    call = ToolCall("get", arguments)
    assert read_reply(call.to_json(), TOOLS).calls == [call]


def _dsml(name, arguments):
    tag = "\uff5cDSML\uff5c"
    values = [
        f'<{tag}parameter name="{key}" string="{str(isinstance(value, str)).lower()}">'
        f"{value if isinstance(value, str) else json.dumps(value)}</{tag}parameter>"
        for key, value in arguments.items()
    ]
    return "\n".join([f'<{tag}invoke name="{name}">', *values, f"</{tag}invoke>"])


def _gemma(name, arguments):
    def written(value):
        if isinstance(value, dict):
            return "{" + ",".join(f"{key}:{written(each)}" for key, each in value.items()) + "}"
        if isinstance(value, list):
            return f"[{','.join(map(written, value))}]"
        return f'<|"|>{value}<|"|>' if isinstance(value, str) else json.dumps(value)

    return f"<|tool_call>call:{name}{written(arguments)}<tool_call|>"


@pytest.mark.parametrize("written", [_dsml, _gemma])
def test_forms_with_their_own_quoting_keep_values_and_types(written):
    arguments = {"from": ' a "b",c:{d}\n\\', "n": "12", "x-y": [1.5, {"in": None}], "ok": True}
    calls = read_reply(written("a.b", arguments) + written("wait", {})).calls
    assert calls == [ToolCall("a.b", arguments), WAIT]


def test_replies_of_open_models():
    for line in shared("cases/replies.jsonl").read_text("utf-8").splitlines():
        calls = read_reply(json.loads(line)["reply"]).calls
        assert calls == [ToolCall("pay_bill", {"bill": "B-7", "coins": 12})]


@pytest.mark.parametrize(
    ("given_", "problem"),
    [
        ({"id": "3", "tags": '["A"]', "urgent": "True"}, ""),
        ({"id": 3.0, "tags": [" a "], "urgent": True, "unit": "KG", "note": None}, ""),
        ({"0": 3, "1": ["a"], "2": True}, ""),
        ({"id": 4, "tags": ["a"], "urgent": True}, "the argument id has a value"),
        ({"id": True, "tags": ["a"], "urgent": True}, "the argument id has a value"),
        ({"id": 3, "tags": ["a"], "urgent": True, "unit": "lb"}, "the argument unit has a value"),
        ({"id": 3, "urgent": True}, "the argument tags is missing"),
        ({"ident": 3}, "no argument 'ident'"),
    ],
)
def test_arguments_match_leniently_but_not_loosely(given_, problem):
    properties = {"id": {}, "tags": {}, "urgent": {}, "unit": {"default": "kg"}}
    expected = {"id": 3, "tags": ["a"], "urgent": True}
    found = match_arguments(given_, expected, JsonSchema({"properties": properties})).problem
    assert problem in found
    assert bool(found) == bool(problem)


@pytest.mark.parametrize(
    ("answer", "value", "expected"),
    [
        ("It is $1,234.50.", 1234.5, True),
        ("It is 11234.5", 1234.5, False),
        ("It is -12", 12, False),
        ({"gate": "b12"}, "B12", True),
        ("Gate B123", "B12", False),
    ],
)
def test_an_answer_states_whole_values(answer, value, expected):
    assert reports(answer, value) is expected
