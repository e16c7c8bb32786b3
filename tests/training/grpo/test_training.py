import importlib.util
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from support import ROOT, wandb_history
from trl import GRPOConfig, GRPOTrainer

from recov_env import Action, trl_arguments
from recov_env.policies.llm import pretrained, templates
from recov_env.policies.llm.backend import Request
from recov_env.policies.llm.config import LlmConfig
from recov_env.training.grpo import trainer as trainers
from recov_env.training.grpo import training
from recov_env.training.grpo.choosing import action_log_probs, names_by_token
from recov_env.training.recipes import GrpoRecipe

pytestmark = pytest.mark.filterwarnings("ignore:small sample")


def train(recipe, arguments, out, **options):
    return training.train(recipe, training.on_plans(recipe, arguments), out, **options)


def weights(folder):
    return load_file(folder / "adapter" / "adapter_model.safetensors")


def chance_of_giving_up(tokenizer, model):
    messages = trl_arguments(count=8, seed=1, noise=0)["train_dataset"]["prompt"]
    texts = [templates.render(tokenizer, Request(each)) for each in messages]
    prompts = [tuple(templates.encode(tokenizer, text)) for text in texts]
    log_probs = action_log_probs(model, prompts, list(names_by_token(tokenizer)), 1.0)
    return log_probs[:, Action.GIVE_UP].exp().mean()


def trls_own(model, folder, task, **settings):
    sizes = {"per_device_train_batch_size": 4, "num_generations": 4, "max_completion_length": 8}
    config = GRPOConfig(
        str(folder), max_steps=1, logging_steps=1, use_cpu=True, bf16=False, **sizes | settings
    )
    return GRPOTrainer(str(model), args=config, **task)


def test_one_step_of_trls_own_trainer_has_a_gradient(tiny_model, tmp_path):
    trainer = trls_own(tiny_model, tmp_path, trl_arguments(count=4))
    trainer.train()
    logged = trainer.state.log_history[0]
    assert logged["grad_norm"] > 0
    assert logged["rewards/minus_regret/mean"] < 0


def test_the_commands_trainer_has_the_gradient_of_trls_own(tiny_model, tmp_path, monkeypatch):
    recipe = GrpoRecipe(model=str(tiny_model), steps=1, batch_size=3, group_size=4, entropy_bonus=0)

    def gradient():
        found = []

        class Keeper(transformers.TrainerCallback):
            def on_pre_optimizer_step(self, *_, model, **__):
                found.extend(
                    p.grad.flatten().clone() for p in model.parameters() if p.requires_grad
                )

        task = trl_arguments(count=3)
        trainer = trainers.trainer_for(recipe, trainers.load(recipe), task, tmp_path, 0, True)
        trainer.add_callback(Keeper())
        trainer.train()
        return torch.cat(found)

    ours = gradient()
    monkeypatch.setattr(trainers, "_ChoiceTrainer", GRPOTrainer)
    assert ours.norm() > 0.01
    torch.testing.assert_close(ours, gradient(), atol=1e-5, rtol=1e-3)


@pytest.fixture(scope="module", params=["llama", "sliding window"])
def model(request, tiny_model):
    if request.param == "llama":
        return transformers.AutoModelForCausalLM.from_pretrained(tiny_model)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "vocab_size": 9}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    torch.manual_seed(0)
    config = transformers.MistralConfig(**sizes, **heads, sliding_window=2, initializer_range=0.2)
    return transformers.MistralForCausalLM(config)


@given(st.lists(st.lists(st.integers(2, 4), min_size=1, max_size=6).map(tuple), min_size=1))
def test_prompts_that_share_a_pass_get_the_chances_that_they_would_alone(model, prompts):
    allowed = [3, 5, 8]
    alone = torch.stack([model(torch.tensor([each])).logits[0, -1, allowed] for each in prompts])
    together = action_log_probs(model, prompts, allowed, 2.0)
    torch.testing.assert_close(together, (alone / 2).log_softmax(dim=1))


@pytest.mark.parametrize("mode", ["decision", "prompted"])
def test_masking_what_was_cut_off_is_refused(tiny_model, tmp_path, mode):
    task = trl_arguments(mode, count=1)
    trainer = trls_own(tiny_model, tmp_path, task, mask_truncated_completions=True)
    with pytest.raises(ValueError, match="mask_truncated_completions would"):
        trainer.train()


def test_a_run_carries_on_from_an_adapter_that_fits_it(tiny_model, tmp_path):
    recipe = GrpoRecipe(model=str(tiny_model), steps=1, batch_size=2, learning_rate=0.01)
    train(recipe, {}, first := tmp_path / "first")
    summary = train(recipe.changed(learning_rate=1e-9), {}, tmp_path / "second", start=first)
    assert any(each.abs().max() > 1e-3 for name, each in weights(first).items() if "_B" in name)
    torch.testing.assert_close(weights(tmp_path / "second"), weights(first))
    assert LlmConfig.read(Path(summary["untuned"])).adapter == first / "adapter"

    for unfit, why in (({"rank": 2}, "model, rank or alpha"), ({"prompt": "full"}, "or prompt")):
        with pytest.raises(ValueError, match=why):
            train(recipe.changed(**unfit), {}, tmp_path / "unfit", start=first)
    with (first / "policy.yaml").open("a") as policy:
        policy.write("agent: paladin\n")
    with pytest.raises(ValueError, match="--no-diagnoses"):
        train(recipe, {}, tmp_path / "unfit", start=first)
    assert not (tmp_path / "unfit").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("default:.*is left out")
def test_the_command_learns_logs_and_leaves_policies_to_compare(recov, tiny_model, tmp_path):
    run, recipe = tmp_path / "run", tmp_path / "recipe.yaml"
    recipe.write_text("learning_rate: 0.004\nentropy_bonus: 0\nbatch_size: 4")
    options = "--recipe", recipe, "--model", tiny_model, "--steps", 16, "--out", run
    options += "--noise", 0  # so that giving up is a mistake
    status, printed, _ = recov("grpo", *options, "--wandb", "--json")
    assert status == 0
    summary, curve = json.loads(printed), wandb_history(run)
    assert [point["step"] for point in curve] == list(range(1, 17))
    assert curve[0]["regret"] > 0
    tokenizer, model = pretrained.load_causal(str(tiny_model), "float32", "cpu")
    before = chance_of_giving_up(tokenizer, model)
    tuned = pretrained.with_adapter(model, run / "adapter")
    assert chance_of_giving_up(tokenizer, tuned) < before / 2
    assert json.loads(recov.ok("grpo", *options, "--json")) == summary

    policies = summary["untuned"], summary["policy"]
    status, printed, _ = recov("eval", *policies, "--tasks", "workflows", "--episodes", 2, "--json")
    assert (status, len(json.loads(printed))) == (0, 2)
    status, _, notes = recov("report", run, "--out", tmp_path / "report.html")
    assert (status, "is left out" in notes) == (0, True)


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_adapter(tiny_model, tmp_path):
    sizes = {"steps": 5, "batch_size": 2, "group_size": 8, "checkpoint_steps": 2}
    recipe, broken = GrpoRecipe(model=str(tiny_model), **sizes), tmp_path / "broken"

    def interrupt(point):
        if point["step"] == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(recipe, {}, broken, progress=interrupt)
    shutil.copytree(broken, tmp_path / "lost", ignore=shutil.ignore_patterns("checkpoints"))
    (broken / "checkpoints" / "checkpoint-4").mkdir()  # as a kill while saving leaves it
    resumed, whole = [], []
    train(recipe, {}, broken, progress=resumed.append)
    train(recipe, {}, tmp_path / "whole", progress=whole.append)
    assert resumed == whole
    torch.testing.assert_close(weights(broken), weights(tmp_path / "whole"))
    with pytest.raises(ValueError, match=r"harm is 1\.0 there"):
        train(recipe, {"harm": 2}, broken)
    with pytest.raises(ValueError, match="checkpoint-2 is missing"):
        train(recipe, {}, tmp_path / "lost")


@pytest.fixture(scope="module")
def caller(tiny_model, tmp_path_factory):
    """A model that soon ends its replies, so that its episodes have several turns."""
    folder = shutil.copytree(tiny_model, tmp_path_factory.mktemp("caller") / "model")
    config = transformers.GenerationConfig(eos_token_id=list(range(1, 1000, 40)))
    config.save_pretrained(folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["prompted", "native"])
def test_whole_episodes_train_and_their_policy_plays(recov, caller, tmp_path, mode):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("max_tokens: 160\nsteps: 1\nbatch_size: 1\ngroup_size: 6")
    options = "--recipe", recipe, "--model", caller, "--mode", mode, "--out", tmp_path / "run"
    task = "--tasks", "controlled"
    status, printed, notes = recov("grpo", *options, *task, "--json")
    assert status == 0, notes
    summary = json.loads(printed)
    assert summary["grad_norm"] > 0
    assert summary["cut_off"] > 0
    assert summary["regret"] > 1
    assert recov("eval", summary["policy"], *task, "--episodes", 2, "--budget", 2)[0] == 0


@pytest.mark.slow
def test_free_text_is_generated_by_trl_and_read_for_its_action(tiny_model, tmp_path):
    sizes = {"steps": 1, "batch_size": 2, "max_tokens": 64}
    summary = train(GrpoRecipe(model=str(tiny_model), confined=False, **sizes), {}, tmp_path)
    assert summary["grad_norm"] > 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:'pin_memory'")
def test_the_manuals_script_runs(tiny_model, tmp_path, monkeypatch):
    (script,) = re.findall(
        r"(?ms)^```py\n(.*?)^```", (ROOT / "docs/training.md").read_text("utf-8")
    )
    script = script.replace(GrpoRecipe().model, str(tiny_model)).replace("steps=100", "steps=1")
    monkeypatch.chdir(tmp_path)
    exec(script, {})
    assert any(each.any() for name, each in weights(tmp_path).items() if "lora_B" in name)


@pytest.mark.slow
def test_what_a_library_prints_on_import_stays_out_of_the_json(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")  # which transformers announces
    options = "--model", tiny_model, "--steps", "1", "--batch-size", "2", "--out", tmp_path
    printed = subprocess.check_output(
        [sys.executable, "-m", "recov_env", "grpo", *options, "--json"]
    )
    assert json.loads(printed)["step"] == 1


def test_a_missing_trl_is_one_line(recov, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "trl" else find(n))
    status, _, notes = recov("grpo")
    assert (status, notes.count("\n")) == (2, 1)
    assert 'pip install ".[grpo]"' in notes


def test_a_model_that_does_not_suit_leaves_no_run(recov, tiny_model, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    (model / "chat_template.jinja").write_text("{{ messages[0].content }}")
    status, _, notes = recov(
        "grpo", "--model", model, "--mode", "native", "--out", tmp_path / "run"
    )
    assert (status, "drops tools" in notes, (tmp_path / "run").exists()) == (2, True, False)
