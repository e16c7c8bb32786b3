import json
import re
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file
from support import wandb_history

from recov_env import evaluate
from recov_env.policies.llm import pretrained
from recov_env.policies.llm.config import LlmConfig
from recov_env.training.lora.training import fine_tune
from recov_env.training.recipes import LoraRecipe

pytestmark = [
    pytest.mark.downloads,
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:small sample"),
]


@pytest.fixture
def data(recov, tmp_path):
    def make(mode="decision"):
        recov.ok("paladin", "data", "--count", 10, "--mode", mode, "--out", tmp_path / "data.jsonl")
        return tmp_path / "data.jsonl"

    return make


def weights(folder):
    return load_file(folder / "adapter" / "adapter_model.safetensors")


def test_it_learns_logs_and_is_compared_with_its_baselines(recov, data, tiny_model, tmp_path):
    run = tmp_path / "run"
    options = "--model", tiny_model, "--steps", 12, "--batch-size", 4, "--out", run, "--wandb"
    assert recov("paladin", "train", data(), *options)[0] == 0
    curve = wandb_history(run)
    assert [point["step"] for point in curve] == list(range(1, 13))
    assert curve[-1]["sft"] < curve[0]["sft"]
    assert {name.split(".")[-3] for name in weights(run)} == {
        f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")
    }
    config = json.loads((run / "adapter" / "adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"]) == (16, 32)

    base = pretrained.load_causal(str(tiny_model), "float32", "cpu")[1]
    before = base(torch.tensor([[1, 2]])).logits
    tuned = pretrained.with_adapter(base, run / "adapter")
    assert not torch.equal(before, tuned(torch.tensor([[1, 2]])).logits)
    assert tuned.lm_head.weight.requires_grad  # frozen, it is copied for each row of a batch

    options = "--episodes", 2, "--budget", 2, "--out", tmp_path / "compared"
    rows = json.loads(recov.ok("paladin", "compare", run, "backoff", *options, "--json"))
    untuned, critic, _, _, _, backoff = rows
    assert critic["versus_first"]["tokens_per_episode"] > 0
    assert backoff["versus_first"]["err"] == pytest.approx(backoff["err"] - untuned["err"])
    assert "paired by episode" in recov.ok("paladin", "compare", run, "backoff", *options)

    page = tmp_path / "report.html"
    assert recov("report", run, tmp_path / "compared", "--out", page)[0] == 0
    assert "Fine-tuning losses" in page.read_text("utf-8")


def test_an_interrupted_run_resumes_to_the_same_adapter(data, tiny_model, tmp_path):
    recipe = LoraRecipe(model=str(tiny_model), steps=6, batch_size=2, checkpoint_steps=2)
    file = data()

    def interrupt(step, _):
        if step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fine_tune(file, recipe, tmp_path / "broken", progress=interrupt)
    for name in ("broken", "whole"):
        fine_tune(file, recipe, tmp_path / name)
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"))
    with pytest.raises(ValueError, match=r"recipe\.recovery_weight is 1\.0 there"):
        fine_tune(file, recipe.changed(recovery_weight=0), tmp_path / "whole")


TOOL_TEMPLATE = (
    "{{ tools | tojson }}{% for m in messages %}<{{ m.role }}>{{ m.content }}"
    "{{ m.tool_calls | tojson if m.tool_calls else '' }}{{ eos_token }}{% endfor %}"
    "{{ '<assistant>' if add_generation_prompt else '' }}"
)


@pytest.mark.parametrize("mode", ["prompted", "native"])
def test_the_tool_call_formats_train_and_run(data, tiny_model, tmp_path, mode):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    recipe = LoraRecipe(model=str(model), steps=1, batch_size=2)
    if mode == "native":
        with pytest.raises(ValueError, match="drops tools"):
            fine_tune(data(mode), recipe, tmp_path / "run")
        (model / "chat_template.jinja").write_text(TOOL_TEMPLATE)
    assert fine_tune(data(mode), recipe, tmp_path / "run")["examples"] == 2
    assert evaluate(tmp_path / "run", episodes=1, budget=1).tokens["completion"] > 0


def test_a_model_with_no_chat_template_trains(data, tokenizer, tmp_path):
    ends = {"bos_token_id": 1, "eos_token_id": 2}
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1, **ends
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(model := tmp_path / "model")
    tokenizer.save_pretrained(model)
    (model / "chat_template.jinja").unlink()
    fine_tune(data(), LoraRecipe(model=str(model), steps=2, batch_size=2), tmp_path / "run")
    assert evaluate(tmp_path / "run", episodes=1, budget=1).episodes == 1


def test_trl_trains_on_the_file_as_it_is(data, tiny_model, tmp_path):
    import datasets
    import trl

    dataset = datasets.Dataset.from_json(str(data()), cache_dir=str(tmp_path))
    config = trl.SFTConfig(
        tmp_path, max_steps=1, per_device_train_batch_size=1, use_cpu=True, bf16=False, report_to=[]
    )
    assert trl.SFTTrainer(str(tiny_model), config, train_dataset=dataset).train().training_loss > 0


@pytest.mark.parametrize(
    ("name", "options"),
    [("ibm-granite/granite-4.0-350m", []), ("HuggingFaceTB/SmolLM3-3B", ["--calls-as-text"])],
)
def test_trl_teaches_each_native_call_once_under_a_real_template(recov, tmp_path, name, options):
    import datasets
    import trl

    file = tmp_path / "data.jsonl"
    recov.ok("paladin", "data", "--count", 5, "--mode", "native", "--out", file, *options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    )
    dataset = datasets.Dataset.from_json(str(file), cache_dir=str(tmp_path))
    config = trl.SFTConfig(tmp_path, max_length=None, use_cpu=True, bf16=False, report_to=[])
    trainer = trl.SFTTrainer(model, config, train_dataset=dataset, processing_class=tokenizer)
    for row, written in zip(trainer.train_dataset, dataset, strict=True):
        taught = [m for m in written["messages"] if m["role"] == "assistant"]
        shown = tokenizer.decode(row["input_ids"]).partition("Budget:")[2]
        calls = [json.loads(each) for each in re.findall(r"<tool_call>\n(.*)\n", shown)]
        assert len(calls) == len(taught)
        assert all(isinstance(call["arguments"], dict) for call in calls)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "is empty"),
        ('{"text": "hi"}', "line 1: messages: is required"),
        ('{"version": 2, "messages": []}', "newer than this recov-env"),
        ('{"messages": [{"role": "user"}, {"role": "user"}]}', "no assistant message"),
    ],
)
def test_bad_data_names_the_cause(tiny_model, tmp_path, content, cause):
    (tmp_path / "data.jsonl").write_text(content)
    with pytest.raises(ValueError, match=cause):
        fine_tune(tmp_path / "data.jsonl", LoraRecipe(model=str(tiny_model)), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_second_round_starts_from_the_first_on_the_turns_that_it_reached(
    recov, tiny_model, tmp_path
):
    data, first, second = (tmp_path / name for name in ("data.jsonl", "first", "second"))
    ours = "--count", 6, "--budget", 4, "--prompt", "brief", "--no-diagnoses", "--out", data
    recipe = LoraRecipe(model=str(tiny_model), steps=3, batch_size=2, balanced=True)
    assert recov("paladin", "data", *ours)[0] == 0
    assert fine_tune(data, recipe, first)["regret"] > 0
    config = LlmConfig.read(first / "policy.yaml")
    assert (config.prompt, config.agent) == ("brief", "plain")
    fine_tune(data, recipe.changed(retrieval="lexical"), first)  # resumes: it only names a file
    assert LlmConfig.read(first / "retrieval.yaml").retrieval == "lexical"

    assert recov("paladin", "data", *ours, "--player", first)[0] == 0
    fine_tune(data, recipe.changed(learning_rate=1e-12), second, seed=1, start=first)
    torch.testing.assert_close(weights(second), weights(first))
    with pytest.raises(ValueError, match="another model, rank or alpha"):
        fine_tune(data, recipe.changed(rank=4), tmp_path / "third", start=first)
    with pytest.raises(ValueError, match="cannot read"):
        fine_tune(data, recipe, tmp_path / "third", start=tmp_path)
