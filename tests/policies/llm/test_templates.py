"""Real chat templates, as TRL ships them, on a real tokenizer."""

import importlib.resources
import json
import re

import pytest
import transformers

from recov_env.policies.llm import templates
from recov_env.policies.llm.backend import Request
from recov_env.training.lora.examples import Mark, Trajectory, examples_of

pytestmark = [pytest.mark.downloads, pytest.mark.slow]

TOOLS = templates._controls()


def call(number):
    function = {"name": "wait", "arguments": json.dumps({"why": f"cause-{number}"})}
    return {"id": f"call0000{number}", "type": "function", "function": function}


MESSAGES = [
    {"role": "system", "content": "the-rules"},
    {"role": "user", "content": "the-task"},
    {"role": "assistant", "content": "", "tool_calls": [call(1), call(2)]},
    {"role": "tool", "tool_call_id": "call00001", "content": "result-1"},
    {"role": "tool", "tool_call_id": "call00002", "content": "result-2"},
]


@pytest.fixture(scope="module")
def tokenizer_for():
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")

    def load(name):
        if "/" in name:
            return transformers.AutoTokenizer.from_pretrained(name)
        file = importlib.resources.files("trl") / "chat_templates" / f"{name}.jinja"
        tokenizer.chat_template = file.read_text("utf-8")
        return tokenizer

    return load


@pytest.mark.parametrize("name", ["llama3_1", "gptoss", "qwen2_5", "HuggingFaceTB/SmolLM3-3B"])
def test_every_call_and_result_is_shown_once(tokenizer_for, name):
    text = templates.render(tokenizer_for(name), Request(MESSAGES, TOOLS))
    shown = re.findall(r"(?:cause|result)-\d", text)
    assert sorted(shown) == ["cause-1", "cause-2", "result-1", "result-2"]


def test_a_template_with_no_system_role_gets_the_rules_from_the_user(tokenizer_for):
    text = templates.render(tokenizer_for("gemma"), Request(MESSAGES[:2]))
    assert "the-rules\n\nthe-task" in text


@pytest.mark.parametrize("name", ["gptoss", "HuggingFaceTB/SmolLM3-3B"])
def test_the_date_is_fixed(tokenizer_for, name):
    text = templates.render(tokenizer_for(name), Request(MESSAGES[:2]))
    assert re.search("2026-01-01|01 January 2026", text)


def test_a_template_that_refuses_every_form_is_one_line(tokenizer_for):
    tokenizer = tokenizer_for("gemma")
    tokenizer.chat_template = "{{ raise_exception('no\\ngood') }}"
    with pytest.raises(ValueError, match=r"SmolLM2.* refuses the messages: no good$"):
        templates.render(tokenizer, Request(MESSAGES))


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3_thinking_2507", "HuggingFaceTB/SmolLM3-3B"])
@pytest.mark.parametrize("form", [dict, templates.with_parsed_arguments])
def test_a_fine_tune_learns_the_calls_with_arguments_as_text_or_objects(tokenizer_for, name, form):
    tokenizer = tokenizer_for(name)
    trajectory = Trajectory(mode="native", messages=list(map(form, MESSAGES[:3])), tools=TOOLS)
    (example,) = examples_of(trajectory, tokenizer)
    marked = zip(example.tokens, example.marks, strict=True)
    taught = [token for token, mark in marked if mark is not Mark.CONTEXT]
    assert tokenizer.decode(taught).count('"arguments": {"why": "cause-') == 2


@pytest.mark.parametrize("name", ["qwen2_5", "llama3_1", "glm4moe", "mistral_medium_3_5"])
def test_native_data_needs_no_help_from_the_trainer(recov, tokenizer_for, tmp_path, name):
    recov.ok("paladin", "data", "--count", 10, "--mode", "native", "--out", tmp_path / "data.jsonl")
    tokenizer = tokenizer_for(name)
    for row in map(json.loads, (tmp_path / "data.jsonl").read_text("utf-8").splitlines()):
        text = tokenizer.apply_chat_template(row["messages"], tools=row["tools"], tokenize=False)
        assert not re.search(r'"(arguments|parameters)": "', text)
        roles = " ".join(message["role"] for message in row["messages"])
        assert not re.search("(tool|user) user", roles)
