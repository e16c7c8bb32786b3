import peft
import pytest
import torch
import transformers

from recov_env.policies.llm.export import export


@pytest.mark.downloads
def test_an_export_has_the_adapter_a_fixed_date_and_the_published_config(tiny_model, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model)
    tokenizer.chat_template = "Today is {{ strftime_now('%d %B %Y') }}."
    for part in (tokenizer, model):
        part.save_pretrained(source := tmp_path / "source")
    with (source / "config.json").open("a") as config:
        config.write("\n\n")  # which transformers would not write
    lora = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    (tuned := peft.get_peft_model(model, lora)).save_pretrained(tmp_path / "adapter")

    export(out := tmp_path / "out", str(source), tmp_path / "adapter")

    ids, merged = torch.tensor([[3, 4, 5]]), transformers.AutoModelForCausalLM.from_pretrained(out)
    torch.testing.assert_close(merged(ids).logits, tuned(ids).logits, atol=1e-4, rtol=1e-3)
    assert (out / "config.json").read_bytes() == (source / "config.json").read_bytes()
    hello = [{"role": "user", "content": "Hello"}]
    shown = transformers.AutoTokenizer.from_pretrained(out).apply_chat_template(
        hello, tokenize=False
    )
    assert shown == "Today is 01 January 2026."
