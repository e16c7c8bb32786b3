"""Live episodes in TRL's real trainer, through `environment_factory`."""

import json
import re
import runpy
import sys

import pytest
import torch
import transformers
from adapter_support import ARGUMENTS, EPISODES, assert_same, scripted, served, stepped
from openai import OpenAI
from support import ROOT
from trl import GRPOConfig, GRPOTrainer

from recov_env import live
from recov_env.integrations import trl as adapter

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:small sample")]

TEMPLATE = (
    "{% if tools %}{{ tools | map(attribute='function.name') | join(' ') }}{% endif %}"
    "{% for message in messages %}<start>{{ message.role }}\n{{ message.content or '' }}"
    "{% for call in message.tool_calls or [] %}"
    "<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<end>{% endfor %}"
    "{{ '<start>assistant\n' if add_generation_prompt else '' }}"
)


@pytest.fixture(scope="module")
def calling_model(tiny_model, tmp_path_factory):
    """The tiny model, with a template that writes calls as Granite's does."""
    folder = tmp_path_factory.mktemp("calling-model")
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model)
    model.config.max_position_embeddings = 2**15
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model, chat_template=TEMPLATE)
    tokenizer.save_pretrained(folder)
    return folder


def as_text(message):
    calls = [each.function for each in message.tool_calls or ()]
    written = (f'{{"name": "{each.name}", "arguments": {each.arguments}}}' for each in calls)
    return (message.content or "") + "".join(f"<tool_call>{each}</tool_call>" for each in written)


def sampling_from(llm, tokenizer):
    """In place of the trainer's sampling. The second rollout of each group does nothing."""
    begun = set()

    def reply(text):
        turns = re.findall(r"(?s)<start>(\w+)\n(.*?)<end>", text)
        if turns[-1][1] == "The task has ended." or text in begun:
            return "Goodbye."
        begun.add(text)
        tools = [{"function": {"name": name}} for name in text.partition("<start>")[0].split()]
        messages = [{"role": role, "content": content} for role, content in turns]
        completion = llm.chat.completions.create(model="m", messages=messages, tools=tools)
        return as_text(completion.choices[0].message)

    def generate(prompts, *_, **__):
        replies = (reply(tokenizer.decode(ids)) + "<end>" for ids in prompts)
        return [tokenizer.encode(each) for each in replies], None, None

    return generate


def test_a_step_pays_what_env_step_does_and_has_a_gradient(calling_model, tmp_path, monkeypatch):
    # TRL takes a call whose arguments are no JSON for words.
    model = scripted(quirks=("none", "parallel", "unknown_tool", "misfit"))
    monkeypatch.setattr(adapter, "FIRST_EPISODE", 0)
    task = adapter.trainer_arguments(count=EPISODES, reward="return", **ARGUMENTS)
    (pay,), paid = task["reward_funcs"], []

    def live_reward(**given):
        rewards = pay(**given)
        paid.extend(zip(given["episode"], rewards, summaries[-len(rewards) :], strict=True))
        return rewards

    summaries, score = [], adapter._Rollout._score
    monkeypatch.setattr(
        adapter._Rollout, "_score", lambda *given: summaries.append(score(*given)) or summaries[-1]
    )
    config = GRPOConfig(
        str(tmp_path),
        max_steps=1,
        num_generations=2,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2 * EPISODES,
        max_completion_length=20_000,
        max_tool_calling_iterations=ARGUMENTS["max_replies"] - 1,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        report_to="none",
    )
    tokenizer = adapter.add_call_parser(transformers.AutoTokenizer.from_pretrained(calling_model))
    task["reward_funcs"] = [live_reward]
    trainer = GRPOTrainer(str(calling_model), args=config, processing_class=tokenizer, **task)
    with served(model) as url, OpenAI(base_url=url, api_key="none") as llm:
        trainer._generate_single_turn = sampling_from(llm, tokenizer)
        trainer.train()
    _, returns, found = zip(*sorted(paid[::2], key=lambda each: each[0]), strict=True)
    assert_same(list(returns), [each["episode_regret"] for each in found], stepped(model))
    assert [reward for _, reward, _ in paid[1::2]] == [0] * EPISODES
    assert trainer.state.log_history[0]["grad_norm"] > 0


def test_the_command_trains_on_a_suite_and_its_policy_plays_live(recov, calling_model, tmp_path):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("max_tokens: 8\nsteps: 1\nbatch_size: 1\ngroup_size: 2")
    options = "--recipe", recipe, "--model", calling_model, "--out", tmp_path / "run"
    status, printed, notes = recov("grpo", *options, "--tools", "operations-easy", "--json")
    assert status == 0, notes
    summary = json.loads(printed)
    assert summary["regret"] > 0.5  # a model that makes no call loses the worth of them all
    assert summary["payoff"] == summary["is_success"] == 0
    with pytest.warns(UserWarning, match="none of the task's stated calls"):
        assert live.evaluate(summary["policy"], "operations-easy", episodes=1).payoff == 0
    assert "--budget is for" in recov("grpo", *options, "--tools", "workflows", "--budget", 9)[2]


@pytest.mark.filterwarnings("ignore:'pin_memory'")
def test_the_example_runs(calling_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py", str(calling_model), "1"])
    torch.manual_seed(0)
    trainer = runpy.run_path(str(ROOT / "examples/trl/train.py"))["trainer"]
    assert trainer.state.log_history[0]["reward"] < 0


@pytest.mark.downloads
def test_granites_calls_can_be_read():
    tokenizer = transformers.AutoTokenizer.from_pretrained("ibm-granite/granite-4.0-350m")
    assert adapter.add_call_parser(tokenizer).response_template
