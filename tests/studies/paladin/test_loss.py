import math
from collections import Counter

import pytest
import torch
import transformers

from recov_env.training.lora import loss
from recov_env.training.lora.examples import Example, Mark, Trajectory, examples_of

CONTEXT, ASSISTANT, RECOVERY = Mark


def test_the_loss_is_the_value_worked_out_by_hand():
    # The right token has the chances 1/2, 1/4, 1/8 and 1/16. The first is context.
    chances = torch.tensor([[p, 1 - p] for p in (1 / 2, 1 / 4, 1 / 8, 1 / 16)])
    marks = [CONTEXT, ASSISTANT, RECOVERY, RECOVERY]
    sft, rec = loss.loss_terms(
        chances.log(), torch.zeros(4, dtype=torch.long), torch.tensor(marks), Counter(marks)
    )
    assert sft.item() == pytest.approx((2 + 3 + 4) / 3 * math.log(2))
    assert rec.item() == pytest.approx((3 + 4) / 2 * math.log(2))


def test_only_recovery_tokens_get_the_extra_weight():
    marks = [CONTEXT, ASSISTANT, RECOVERY, RECOVERY]

    def pulls(weight):
        logits = torch.zeros(4, 2, requires_grad=True)
        targets = torch.zeros(4, dtype=torch.long)
        sft, rec = loss.loss_terms(logits, targets, torch.tensor(marks), Counter(marks))
        (sft + weight * rec).backward()
        return (2 * logits.grad[:, 1]).tolist()

    assert pulls(0) == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3])
    assert pulls(2) == pytest.approx([0, 1 / 3, 1 / 3 + 1, 1 / 3 + 1])


def turns(*pairs):
    return [{"role": role, "content": text} for role, text in pairs]


DIALOGUE = turns(
    ("system", "Rules."),
    ("user", "Recovery: this is no assistant"),
    ("assistant", "call"),
    ("user", "HTTP 503"),
    ("assistant", "Recovery: outage.\nAction: wait"),
)


def marked(tokenizer, example, mark):
    return tokenizer.decode(
        [t for t, m in zip(example.tokens, example.marks, strict=True) if m == mark]
    )


@pytest.mark.downloads
def test_marks_cover_assistant_turns_and_nothing_else(tokenizer):
    (example,) = examples_of(Trajectory(messages=DIALOGUE), tokenizer)
    assert marked(tokenizer, example, ASSISTANT) == "call<|im_end|>"
    assert marked(tokenizer, example, RECOVERY) == "Recovery: outage.\nAction: wait<|im_end|>"
    whole = tokenizer.apply_chat_template(DIALOGUE, tokenize=False)
    assert tokenizer.decode(example.tokens) == whole.rstrip()

    unweighted = [*DIALOGUE[:2], DIALOGUE[2] | {"weight": 0}, *DIALOGUE[3:]]
    (example,) = examples_of(Trajectory(messages=unweighted), tokenizer)
    assert ASSISTANT not in example.marks


@pytest.mark.downloads
def test_a_decision_sees_only_its_own_account(tokenizer):
    _, second = examples_of(Trajectory(messages=DIALOGUE, mode="decision"), tokenizer)
    alone = tokenizer.apply_chat_template([DIALOGUE[0], *DIALOGUE[3:]], tokenize=False)
    assert tokenizer.decode(second.tokens) == alone.rstrip()


SIZES = {"vocab_size": 20, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
ENDS = {"bos_token_id": 0, "eos_token_id": 0}


@pytest.mark.parametrize(
    "config",
    [
        transformers.LlamaConfig(**SIZES, intermediate_size=8),
        transformers.GPT2Config(**SIZES, **ENDS),
        transformers.BloomConfig(**SIZES),
        transformers.MistralConfig(**SIZES, num_key_value_heads=1, sliding_window=4),
    ],
    ids=lambda config: config.model_type,
)
def test_sharing_the_start_gives_the_plain_loss_and_gradient(config):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    batch = [
        Example(
            (*range(1, 8), *torch.randint(20, (own + 2,)).tolist()),
            (*[CONTEXT] * (7 + own), mark, mark),
        )
        for own, mark in ((1, ASSISTANT), (3, RECOVERY), (90, RECOVERY))
    ]
    ours = loss.backward(model, batch, recovery_weight=0.5)
    gradients = [weight.grad for weight in model.parameters()]

    model.zero_grad()
    means = []
    for tokens, marks, _ in batch:
        ids = torch.tensor([tokens])
        means.append(model(ids, labels=ids.where(torch.tensor([marks]) > 0, -100)).loss)
    plain = sum(means) / 3 + 0.5 * sum(means[1:]) / 2
    plain.backward()
    assert ours.loss == pytest.approx(plain.item(), rel=1e-5)
    for gradient, weight in zip(gradients, model.parameters(), strict=True):
        torch.testing.assert_close(gradient, weight.grad, atol=1e-5, rtol=1e-3)


def tiny_llama():
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, intermediate_size=8))


def test_the_regret_term_is_what_the_models_own_choice_would_lose():
    model, regrets = tiny_llama(), ((3, 0.0), (4, 0.5), (5, 2.0))
    marked = [
        Example((*prompt, 3, 0), (*[CONTEXT] * len(prompt), ASSISTANT, ASSISTANT), regrets)
        for prompt in ((1, 2, 6), (1, 2, 7, 8, 9))
    ]
    batch = [*marked, marked[0]._replace(regrets=())]
    chances = [model(torch.tensor([e.tokens[:-2]])).logits[0, -1, 3:6].softmax(0) for e in marked]
    expected = sum(0.5 * each[1] + 2 * each[2] for each in chances).item() / 3
    ours = loss.backward(model, batch, recovery_weight=1, regret_weight=4)
    assert ours.regret == pytest.approx(expected, rel=1e-5)
    assert ours.loss == pytest.approx(ours.sft + 4 * expected, rel=1e-5)


def test_without_the_prompts_gradient_the_loss_is_the_same_and_the_shared_start_is_constant():
    model = tiny_llama()
    batch = [
        Example((*prompt, 10, 11, 12), (*[CONTEXT] * len(prompt), CONTEXT, ASSISTANT, RECOVERY))
        for prompt in ((1, 2, 3), (1, 2, 4, 5))
    ]
    losses, moved = [], []
    for prompt_gradient in (True, False):
        model.zero_grad()
        losses.append(loss.backward(model, batch, 1, prompt_gradient=prompt_gradient))
        moved.append(model.model.embed_tokens.weight.grad.any(dim=1).nonzero()[:, 0].tolist())
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)
    assert moved == [[1, 2, 3, 4, 5, 10, 11], [3, 4, 5, 10, 11]]


def test_examples_with_the_same_tools_read_them_once():
    model, lengths = tiny_llama(), []
    model.model.embed_tokens.register_forward_hook(
        lambda _, ids, __: lengths.append(ids[0].numel())
    )
    batch = [
        Example((*[tools] * 20, task, 10, 11), (*[CONTEXT] * 22, ASSISTANT))
        for task in (3, 4, 5)
        for tools in (1, 2)
    ]
    ours = loss.backward(model, batch, 1, prompt_gradient=False)
    assert lengths == [20, 6, 20, 6]
    assert ours == pytest.approx(loss.backward(model, batch, 1), rel=1e-5)
