import pytest
import torch
import transformers

from recov_env.training.grpo.trainer import PrefixReuse

pytestmark = pytest.mark.slow

FIRST_TURN = [[0, 0, 5, 6, 7, 8], [5, 6, 7, 9, 10, 11]]
SECOND_TURN = [[5, 6, 7, 8, 20, 21, 22, 23], [0, 5, 6, 7, 9, 10, 11, 30]]


def scores(generate, rows):
    ids = torch.tensor(rows)
    options = {"max_new_tokens": 3, "output_scores": True, "return_dict_in_generate": True}
    output = generate(input_ids=ids, attention_mask=(ids > 0).long(), do_sample=False, **options)
    return torch.stack(output.scores)


def test_later_turns_read_only_new_tokens_and_sample_as_the_plain_model_does(tiny_model):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model)
    plain, read = model.generate, []
    reuse = PrefixReuse(model, rollouts=2)
    model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: read.append(ids[0].shape))
    for turn, lengths in ((FIRST_TURN, [3, 2]), (SECOND_TURN, [4, 1])):
        read.clear()
        found = scores(model.generate, turn)
        assert read == [*((1, length) for length in lengths), *[(2, 1)] * 3]
        torch.testing.assert_close(found, scores(plain, turn))

    with torch.no_grad():
        model.get_input_embeddings().weight[6] += 1
    reuse.on_step_end()
    torch.testing.assert_close(scores(model.generate, SECOND_TURN), scores(plain, SECOND_TURN))
