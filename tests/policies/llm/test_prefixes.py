import pytest
import torch
import transformers

from recov_env.policies.llm.prefixes import Prefix, batch_cache


@pytest.fixture
def model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "vocab_size": 50}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=2, attention_bias=True, **sizes, **heads)
    with torch.no_grad():
        yield transformers.LlamaForCausalLM(config).eval()


def prefix_of(model, tokens):
    layers = model(input_ids=tokens[None]).cache.layers if len(tokens) else []
    return Prefix(tokens.numpy(), [(one.keys[0], one.values[0]) for one in layers])


def test_rows_with_unequal_prefixes_predict_as_they_would_alone(model):
    texts = [torch.randint(50, (length + 2,)) for length in (5, 0, 3)]
    cache = batch_cache([prefix_of(model, text[:-2]) for text in texts])
    mask = torch.tensor([[0] * (7 - len(text)) + [1] * len(text) for text in texts])

    def check(rows, left):
        last = torch.tensor([[len(texts[row]) - 1 - left] for row in rows])
        ids = torch.stack([texts[row][place] for row, place in zip(rows, last, strict=True)])
        seen = mask[rows, : 7 - left]
        logits = model(input_ids=ids, attention_mask=seen, position_ids=last, cache=cache).logits
        alone = [model(input_ids=texts[row][None]).logits[0, -1 - left] for row in rows]
        torch.testing.assert_close(logits[:, 0], torch.stack(alone))

    check([0, 1, 2], left=1)
    cache.batch_select_indices(torch.tensor([1, 2]))
    check([1, 2], left=0)
