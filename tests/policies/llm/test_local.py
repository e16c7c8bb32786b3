"""These download and run the real SmolLM2-135M-Instruct."""

import pytest
import torch
from support import ROOT

from recov_env import evaluate
from recov_env.policies.llm.backend import NoReplyError, Request
from recov_env.policies.llm.backends import open_backend
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.llm.local import LocalBackend

pytestmark = [
    pytest.mark.downloads,
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:small sample"),
]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = {"role": "system", "content": "Answer in a few words."}
QUESTIONS = ["Name a fruit.", "What is the capital city of France, in Europe?", "Count to five."]


def backend(opened=LocalBackend, **fields):
    fields = {
        "backend": "transformers",
        "model": MODEL,
        "mode": "prompted",
        "max_tokens": 8,
        **fields,
    }
    return opened(LlmConfig(**fields))


def answers(local, conversations, **fields):
    futures = [local.submit(Request(messages, **fields)) for messages in conversations]
    local.flush()
    return [future.result().text for future in futures]


def test_a_short_real_run():
    report = evaluate(
        ROOT / "policies/smollm2_decision.yaml", tasks="workflows", episodes=3, budget=5
    )
    assert (report.chat, report.episodes, report.left_out) == (True, 3, {})
    assert not any(report.slips.values())
    assert report.tokens["completion"] == round(3 / report.step_efficiency)


def test_the_template_gets_the_files_arguments():
    def prompt_tokens(**fields):
        local = backend(max_tokens=1, **fields)
        local._tokenizer.chat_template = "Hello{{ ' there' * repeats | default(0) }}"
        future = local.submit(Request([SYSTEM]))
        local.flush()
        return future.result().tokens[0]

    assert (prompt_tokens(), prompt_tokens(template={"repeats": 3})) == (1, 4)


@pytest.mark.parametrize("long_prompt", [512, 3])
def test_batches_with_reused_prefixes_say_what_plain_generation_says(monkeypatch, long_prompt):
    monkeypatch.setattr("recov_env.policies.llm.local._LONG_PROMPT", long_prompt)
    local = backend()

    def plainly(messages):
        inputs = local._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        with torch.inference_mode():
            output = local._model.generate(**inputs, max_new_tokens=8, do_sample=False)
        return local._tokenizer.decode(
            output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        )

    first = [[SYSTEM, {"role": "user", "content": question}] for question in QUESTIONS]
    said = answers(local, first)
    second = [
        [*messages, {"role": "assistant", "content": text}, {"role": "user", "content": "Why?" * n}]
        for n, (messages, text) in enumerate(zip(first, said, strict=True), 1)
    ]
    second.append([{"role": "user", "content": "Hello"}])
    assert said + answers(local, second) == [plainly(messages) for messages in first + second]


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_replies_are_the_same_when_ended_rows_leave_the_batch(monkeypatch, temperature):
    conversations = [[SYSTEM, {"role": "user", "content": each}] for each in 2 * QUESTIONS]

    def said(tokens_a_round):
        monkeypatch.setattr("recov_env.policies.llm.local._ROUND", tokens_a_round)
        local = backend(max_tokens=20, temperature=temperature)
        futures = [local.submit(Request(each, seed=n)) for n, each in enumerate(conversations)]
        local.flush()
        return [future.result() for future in futures]

    at_once = said(20)
    assert len({reply.tokens[1] // 3 for reply in at_once[1:]}) > 1  # they end in different rounds
    assert said(3) == at_once


def test_sampling_follows_the_requests_seed_and_too_long_a_prompt_is_left_out():
    local, messages = (
        backend(temperature=1.5),
        [[SYSTEM, {"role": "user", "content": QUESTIONS[0]}]],
    )
    first, again, other = (answers(local, messages, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    with pytest.raises(NoReplyError, match="context_overflow"):
        answers(local, [[{"role": "user", "content": "word " * 9000}]])


def test_native_mode_is_refused_where_the_template_drops_tools():
    with pytest.raises(ValueError, match="drops tools; use mode prompted or decision"):
        backend(mode="native")


def test_a_cut_reply_is_left_out_or_asked_for_again():
    messages = [[SYSTEM, {"role": "user", "content": QUESTIONS[1]}]]
    with pytest.raises(NoReplyError, match="Raise max_tokens"):
        answers(backend(open_backend, max_tokens=1), messages)
    (whole,) = answers(backend(open_backend, max_tokens=1, retry_max_tokens=40), messages)
    assert "Paris" in whole


def test_a_thought_that_the_template_opened_is_known_to_be_cut():
    local = backend(open_backend, max_tokens=2, score_cut_replies=True)
    local._backend._tokenizer.chat_template += "<think>\n"
    with pytest.raises(NoReplyError, match="Raise max_tokens"):
        answers(local, [[SYSTEM, {"role": "user", "content": QUESTIONS[1]}]])
