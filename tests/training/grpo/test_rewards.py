import random

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recov_env import Action, trl_arguments
from recov_env.core.plans.engine.engine import best_actions
from recov_env.envs.chat.config import ChatConfig
from recov_env.policies.llm import templates
from recov_env.policies.llm.decision import CHOICES, decision_messages
from recov_env.policies.llm.requests import Prompting
from recov_env.training.grpo.decisions import SingleDecisions, replayed, settled_regret
from recov_env.training.grpo.episodes import Rollout


def q_values(conversation):
    return conversation.chat_config.settings.engine.q_values(conversation.lanes)[0]


def oracle(conversation, share=1.0):
    """With the other share of its actions random, as `noisy-oracle`'s are."""
    generator = random.Random(str(conversation.sampling_key))
    is_best = generator.random() < share
    action = best_actions(q_values(conversation)) if is_best else generator.randrange(Action.FINISH)
    return conversation.resolver.call_for(Action(int(action))).to_json()


def rolled_out(conversation, tokenizer, reply, most=10_000, mode="prompted"):
    rollout, end = Rollout(conversation, mode, tokenizer, most, np.inf), tokenizer.eos_token_id
    while rollout.room:
        rollout.take(
            [*templates.encode(tokenizer, reply(conversation)), end][: rollout.room], [end]
        )
    return rollout


@given(seed=st.integers(0, 2**32))
def test_a_decision_earns_its_q_less_the_best_and_a_refusal_the_least(chat, seed):
    decisions = SingleDecisions(chat, seed, "brief")
    (row,) = decisions.rows(1)
    conversation = replayed(chat, seed, row["episode"], row["actions"])
    assert row["prompt"] == decision_messages(conversation, prompt="brief")
    no_actions = ["", "Done.", "Sorry, I can't help with that.", "<think>I could call, or"]
    replies = [*(f"I think so. Action: {name}" for name in CHOICES), *no_actions]
    completions = [[{"role": "assistant", "content": reply}] for reply in replies]
    rewards = decisions.minus_regret(completions, [row["episode"]] * 12, [row["actions"]] * 12)
    q = q_values(conversation)
    assert rewards == pytest.approx([*q, *[q.min()] * 4] - q.max(), abs=1e-9)


def test_the_decisions_are_seeded_from_the_train_split_and_need_every_action(chat):
    rows = trl_arguments(count=150, seed=3)["train_dataset"].to_list()
    assert rows == SingleDecisions(chat, 3, "brief").rows(150)
    states = [replayed(chat, 3, row["episode"], row["actions"]) for row in rows]
    assert {each.resolver.chat_task.task.split for each in states} == {"train"}
    best = [int(best_actions(q_values(each))) for each in states]
    assert set(best) == set(Action)
    assert best.count(Action.FINISH) == pytest.approx(50, abs=15)


@pytest.mark.parametrize("most", [1, 30, 10_000])
def test_stopping_at_once_and_mere_words_do_not_beat_a_90_percent_oracle(chat, tokenizer, most):
    def mean_regret(reply, most):
        played = (rolled_out(replayed(chat, 0, n), tokenizer, reply, most) for n in range(12))
        return np.mean([settled_regret(each.conversation) for each in played])

    good = mean_regret(lambda conversation: oracle(conversation, 0.9), 10_000)
    assert 0 < good < 0.3
    for words in ("", "Done.", "Sorry, I can't help with that."):
        assert mean_regret(lambda _, words=words: words, most) > good + 0.5


@pytest.fixture(scope="module", params=[1.0, 0.9])
def env(request):
    return gymnasium.make("ToolRecoveryChat-v0", gamma=request.param).unwrapped


@pytest.fixture(scope="module")
def same_chat(env):
    return ChatConfig(env.settings)


@given(episode=st.integers(0, 999), turns=st.integers(0, 6))
def test_a_cut_costs_what_giving_up_there_does_in_the_env(env, same_chat, episode, turns):
    env.reset(seed=0, options={"episode": episode})
    conversation = replayed(same_chat, 0, episode)
    while len(conversation.turns) < turns and not conversation.ended:
        reply = oracle(conversation, 0.5)
        conversation.say(reply)
        info = env.step(reply)[-1]
    if not conversation.ended:
        info = env.step(env.tool_call(Action.GIVE_UP))[-1]
    assert settled_regret(conversation) == info["episode_regret"]


@pytest.mark.parametrize("mode", ["prompted", "native"])
def test_only_the_models_tokens_are_marked_and_it_reads_each_answer(chat, tokenizer, mode):
    replies = []

    def reply(conversation):
        replies.append(oracle(conversation))
        return replies[-1]

    rollout = rolled_out(replayed(chat, 0, 1), tokenizer, reply, mode=mode)
    conversation, tokens = rollout.conversation, np.array(rollout.completion)
    assert settled_regret(conversation) == 0
    own = tokenizer.decode(tokens[np.array(rollout.is_own) == 1])
    assert own == "".join(f"{each}<end>" for each in replies)
    role = "user" if mode == "prompted" else "tool"
    answers = [
        f"\n<start>{role}\n{t.response.text}<end>\n<start>assistant\n" for t in conversation.turns
    ]
    assert tokenizer.decode(tokens[np.array(rollout.is_own) == 0]) == "".join(answers[:-1])
    if mode == "prompted":  # it is then what an evaluation would show, after the list of tools
        shown = templates.render(tokenizer, Prompting(mode).request(conversation))
        assert tokenizer.decode(rollout.completion) in shown


def test_a_reply_is_acted_on_only_once_it_is_whole(chat, tokenizer):
    conversation, end = replayed(chat, 0, 0), tokenizer.eos_token_id
    rollout = Rollout(conversation, "prompted", tokenizer, 1000, np.inf)
    tokens = templates.encode(tokenizer, oracle(conversation))
    rollout.take(tokens[:3], [end])
    rollout.take(tokens[3:], [end])
    assert not conversation.turns
    rollout.take([end, end, end], [end])
    assert [(turn.slip, turn.transition.regret) for turn in conversation.turns] == [(None, 0)]
    assert sum(rollout.is_own) == len(tokens) + 1


def test_a_prompt_that_fills_the_context_is_refused(chat, tokenizer):
    with pytest.raises(ValueError, match="and the model takes 100"):
        Rollout(replayed(chat, 0, 0), "prompted", tokenizer, 50, 100)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mode": "episodes"}, "mode must be one of"),
        ({"prompt": "terse"}, "prompt must be one of"),
        ({"count": 0}, "count must be a whole number"),
        ({"confined": "no"}, "confined must be True or False"),
        ({"reward": "return"}, "reward does not apply"),
        ({"nois": 0.1}, "did you mean 'noise'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        trl_arguments(**arguments)
