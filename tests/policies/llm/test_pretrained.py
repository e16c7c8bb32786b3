import pytest
import tokenizers
import transformers

from recov_env.policies.llm.pretrained import load_causal

pytestmark = pytest.mark.slow


def test_a_reply_keeps_its_spaces_though_the_tokenizer_would_tidy_them(tmp_path):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"cat": 0, ".env": 1}, "cat"))
    tidy = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, clean_up_tokenization_spaces=True
    )
    tidy.save_pretrained(tmp_path)
    config = transformers.LlamaConfig(
        vocab_size=3, hidden_size=4, intermediate_size=4, num_hidden_layers=1, num_attention_heads=1
    )
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path)
    tokenizer, _ = load_causal(str(tmp_path), "float32", "cpu")
    assert (tidy.decode([0, 1]), tokenizer.decode([0, 1])) == ("cat.env", "cat .env")
