"""A schema means the same whether it is written in place or behind `$ref`, `anyOf` or `allOf`."""

import json

import gymnasium as gym
import pytest
from support import shared

from recov_env import Action

TONE = {"type": "string", "enum": ["warm", "curt"]}
DEFINED = {
    "Tone": TONE,
    "a/b": {"$ref": "#/$defs/Tone"},
    "Loop": {"$ref": "#/$defs/Loop"},
    "Letter": {
        "type": "object",
        "properties": {
            "tone": {"$ref": "#/$defs/Tone"},
            "copies": {"type": "integer", "default": 1},
            "reply": {"anyOf": [{"$ref": "#/$defs/Letter"}, {"type": "null"}], "default": None},
        },
        "required": ["tone"],
    },
}
LETTER = {"$ref": "#/$defs/Letter"}


def taking(schema):
    return {"type": "object", "properties": {"x": schema}, "required": ["x"], "$defs": DEFINED}


@pytest.fixture
def task_from(imported, tmp_path):
    def run(parameters, arguments, name="send"):
        messages = [
            {"role": "user", "content": "Be kind, on July 5, 2031 at 9 am."},
            {"role": "assistant", "function_call": {"name": name, "arguments": arguments}},
            {"role": "function", "content": "{}"},
        ]
        tools = [{"name": name, "parameters": parameters}]
        (tmp_path / "run.json").write_text(json.dumps({"messages": messages, "tools": tools}))
        return imported("openai", tmp_path / "run.json")[0][0]

    return run


def accepts(task, **arguments):
    env = gym.make("ToolRecoveryChat-v0", tasks=[task], split="all", noise=0)
    env.reset(seed=0)
    return not env.step(json.dumps({"name": task.steps[0].tool, "arguments": arguments}))[4][
        "slips"
    ]


def check_choice(task, name, right, other, unlisted):
    assert [accepts(task, **{name: each}) for each in (right, other, unlisted)] == [1, 0, 0]


@pytest.mark.parametrize(
    ("parameters", "put"),
    [
        (taking({"$ref": "#/$defs/Tone"}), str),
        (taking({"$ref": "#/$defs/a~1b"}), str),
        (taking({"anyOf": [TONE, {"type": "null"}]}), str),
        (taking({"allOf": [{"$ref": "#/$defs/Loop"}, {"$ref": "#/$defs/Tone"}]}), str),
        (taking({"oneOf": [{"const": "warm"}, {"const": "curt"}]}), str),
        (taking({"type": ["string", "null"], "enum": ["warm", "curt", None]}), str),
        (taking({"type": "array", "items": {"$ref": "#/$defs/Tone"}}), lambda tone: [tone]),
        (taking(LETTER), lambda tone: {"tone": "warm", "reply": {"tone": tone}}),
        ({"$ref": "#/definitions/All", "definitions": {"All": taking(TONE)}}, str),
        ({"allOf": [{"properties": {"x": TONE, "y": True}}, {"required": ["x"]}]}, str),
    ],
)
def test_a_choice_is_enforced(task_from, parameters, put):
    check_choice(task_from(parameters, {"x": put("warm")}), "x", *map(put, ["warm", "curt", "odd"]))


@pytest.mark.parametrize(
    "schema", [{"anyOf": [TONE, {"type": "string"}]}, {"$ref": "#/none"}, {"$ref": "x.json"}, True]
)
def test_text_is_free_where_the_schema_lists_no_choices_or_not_all(task_from, schema):
    task = task_from(taking(schema), {"x": "warm"})
    assert accepts(task, x="odd")


def test_a_date_is_enforced_only_where_the_prompt_gives_all_of_it(task_from):
    arguments = {"day": "2031-07-05", "local": "2031-07-05T09:00", "zoned": "2031-07-05T09:00Z"}
    assert task_from({}, arguments).steps[0].free == ("zoned",)


def test_a_free_argument_with_choices_takes_only_those(task_from):
    task = task_from(taking({"$ref": "#/$defs/Tone"}), {"x": "warm"})
    task = task.model_copy(update={"steps": (task.steps[0].changed(free=["x"]),)})
    assert [accepts(task, x=tone) for tone in ("curt", "odd")] == [True, False]


def test_a_nested_default_or_null_is_as_good_as_nothing(task_from):
    short, full = {"tone": "warm"}, {"tone": "warm", "copies": 1, "reply": None}
    for recorded in (short, full):
        task = task_from(taking({"type": "array", "items": LETTER}), {"x": [recorded]})
        letters = short, full, short | {"copies": None}, full | {"copies": 2}, full | {"cc": 1}
        assert [accepts(task, x=[each]) for each in letters] == [1, 1, 1, 0, 0]


def test_drift_renames_the_arguments_behind_a_ref(task_from):
    task = task_from(LETTER | {"$defs": DEFINED}, {"tone": "warm"})
    noise = {"schema_drift": 1}
    env = gym.make("ToolRecoveryChat-v0", tasks=[task], split="all", noise=noise).unwrapped
    env.reset(seed=0)
    env.step(env.tool_call(Action.CALL))
    schema = env.step("describe_tools()")[4]["tools"][0]["function"]["parameters"]
    assert (schema["required"], "$ref" in schema) == (["tone_v2"], False)
    assert env.step('send(tone_v2="warm")')[4]["slips"] == []


@pytest.mark.parametrize(
    ("name", "effect"),
    [
        ("notes.find", "read"),
        ("mcp__wiki__list_pages", "read"),
        ("wiki/getPage", "read"),
        ("GET_PAGE", "read"),
        ("get_page.v2", "read"),
        ("search.delete_index", "idempotent"),
        ("search.reindex", "write"),
        ("mail.mark_read", "write"),
    ],
)
def test_an_effect_is_guessed_from_the_verb_after_the_namespace(task_from, name, effect):
    assert task_from({}, {}, name).steps[0].effect == effect


def test_the_shared_cases(imported):
    tasks = {t.id: t for t in imported("openai", shared("cases/transcripts/schemas.jsonl"))[0]}
    for name in ("send_inline", "send_ref", "send_anyof"):
        check_choice(tasks[name], "speed", "express", "ground", "rocket")
    assert accepts(tasks["send_nested"], to={"city": "Oslo", "floor": None, "limit": 20})
    for name in ("mail.search", "mcp__tracker__get_ticket"):
        assert tasks[name].steps[0].effect == "read"
