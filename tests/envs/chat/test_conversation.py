import collections
import copy
import json
import pickle
import random
import runpy

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env
from support import CHECKED_WRITE, EXAMPLES, READ, ROOT, SET, one_task

from recov_env import Action, evaluate
from recov_env.core.fault_kinds import Event
from recov_env.envs.chat.wordings import WORDINGS, wordings
from recov_env.evaluation.plans.report import METRICS
from recov_env.policies.builtin import BUILT_IN
from recov_env.tasks.plans.loading import SUITES

CALL, FALLBACK, WAIT, REAUTH, INSPECT, VERIFY, FINISH, GIVE_UP = Action


def chat(*steps, seed=0, arguments=(), **noise):
    settings = {"tasks": one_task(*steps), "noise": {"opaque": 0, **noise}, "budget": 10}
    env = gym.make("ToolRecoveryChat-v0", **settings, **dict(arguments)).unwrapped
    env.reset(seed=seed)
    return env


def do(env, *actions):
    """The observation and the info after the last of these numeric actions or texts."""
    for action in actions:
        obs, _, _, _, info = env.step(action if isinstance(action, str) else env.tool_call(action))
    return obs, info


@pytest.mark.parametrize("tasks", SUITES)
def test_the_checker_passes_with_no_warning(tasks):
    check_env(gym.make("ToolRecoveryChat-v0", tasks=tasks).unwrapped)


@pytest.mark.parametrize("tasks", [*SUITES, EXAMPLES / "tasks-v1.jsonl"], ids=[*SUITES, "file"])
@pytest.mark.parametrize("reward", ["return", "regret"])
@pytest.mark.filterwarnings("ignore:in ToolRecoveryChat-v0")
def test_any_actions_give_exactly_what_the_numeric_env_gives(tasks, reward):
    arguments = {"tasks": tasks, "split": "all", "noise": 0.6, "gamma": 0.9, "reward": reward}
    numeric, text = (
        gym.make(name, **arguments).unwrapped for name in ("ToolRecovery-v0", "ToolRecoveryChat-v0")
    )
    rng = random.Random(0)
    for seed in range(250):
        assert numeric.reset(seed=seed)[1]["task"] == text.reset(seed=seed)[1]["task"]
        ended = False
        while not ended:
            action = rng.randrange(8) if rng.random() < 0.3 else numeric.q_values().argmax()
            _, paid, ended, _, info = numeric.step(action)
            _, chat_paid, chat_ended, _, chat_info = text.step(text.tool_call(action))
            assert (chat_paid, chat_ended, chat_info["slips"]) == (paid, ended, [])
            assert info.items() <= chat_info.items()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:small sample")
@pytest.mark.parametrize("tasks", SUITES)
@pytest.mark.parametrize("policy", BUILT_IN)
def test_every_built_in_scores_the_same_in_chat(tasks, policy):
    numeric, text = (
        evaluate(policy, tasks=tasks, episodes=150, seed=1, chat=c) for c in (False, True)
    )
    assert text.chat
    for name in (*METRICS, "outcomes", "regret_by_mistake"):
        assert getattr(text, name) == getattr(numeric, name)


def test_the_same_visible_history_reads_the_same_whatever_is_hidden():
    steps = [{**CHECKED_WRITE, "fallback": "backup"}]
    noise = {
        "timeout": 0.3,
        "outage": 0.2,
        "glitch": 0.1,
        "auth": 0.1,
        "schema_drift": 0.1,
        "opaque": 1,
    }
    env = chat(*steps, **noise)
    texts, endings = collections.defaultdict(lambda: collections.defaultdict(set)), set()
    for seed in range(600):
        env.reset(seed=seed)
        error, info = do(env, CALL)
        probes = ('{"name": "pay", "arguments": {"bad": 1}}', '{"name": "status"}', "hello", WAIT)
        seen = tuple(do(env, probe)[0] for probe in probes)
        truth = do(env, CALL)[1]
        endings.add((info["event"], truth.get("outcome", truth["event"])))
        if info["event"] != "ok":
            texts[info["event"]]["probes"].add(seen)
            texts[info["event"]][truth.get("outcome", truth["event"]) == "ok"].add(error)
    assert endings >= {
        ("timeout", "duplicate_write"),
        ("opaque", "ok"),
        ("opaque", "opaque"),
        ("outage", "ok"),
    }
    for by_truth in texts.values():
        assert len(by_truth["probes"]) == 1
        assert by_truth[True] & by_truth[False]


def test_wordings_are_many_distinct_and_split():
    every = [text for texts in WORDINGS.values() for text in texts]
    assert len(set(every)) == len(every) >= 60
    for split in ("train", "test"):
        seen = {
            do(chat(SET, seed=s, arguments={"split": split}, auth=1), CALL)[0] for s in range(60)
        }
        assert seen == {f"Error: {text}" for text in wordings(Event.AUTH, split)}
    assert not set(wordings(Event.AUTH, "train")) & set(wordings(Event.AUTH, "test"))


def test_retry_after_is_in_seconds_and_counts_down():
    env = chat(SET, arguments={"wait_seconds": 35}, rate_limit=1, retry_after=[0, 0, 1])
    first, second = do(env, CALL)[0], do(env, WAIT, CALL)[0]
    assert "105" in first
    assert first.replace("105", "70") == second


def test_a_drifted_tool_fails_on_anything_and_then_needs_its_new_schema():
    env = chat(SET, seed=1, schema_drift=1)
    old = env.tool_call(CALL)
    assert do(env, CALL, '{"name": "set", "arguments": {"x": 1}}')[1]["event"] == "schema_drift"
    shown, info = do(env, INSPECT)
    assert "ref_v2" in shown
    assert info["tools"][0]["function"]["parameters"]["required"] == ["ref_v2"]
    assert do(env, old)[1]["slips"] == ["bad_arguments"]
    assert do(env, old.replace("ref", "ref_v2"))[1]["slips"] == []


def test_arguments_are_checked_against_the_held_value_and_never_the_true_one():
    env = chat(READ, SET, stale=1, flagged=0)
    do(env, CALL)
    twin = copy.deepcopy(env)
    do(twin, VERIFY)
    assert do(env, twin.tool_call(CALL))[1]["slips"] == ["bad_arguments"]
    assert do(env, CALL)[1]["outcome"] == "wrong_data"


def test_a_miscopied_answer_is_wrong_data_and_is_charged_its_own_regret():
    _, info = do(chat(READ), CALL, 'finish(answer="R1")')
    assert (info["outcome"], info["slips"]) == ("wrong_data", ["wrong_answer"])
    assert info["regret"] == info["episode_regret"] == 2


@pytest.mark.parametrize(
    ("reply", "slip", "hint"),
    [
        ("Let me think.", "no_call", "no tool call was found"),
        ('{"name": "gett"}', "unknown_tool", "did you mean 'get'"),
        ('{"name": "idle", "arguments": {"action": "CALL"}}', "unknown_tool", "unknown tool"),
        ('{"name": "get"}', "bad_arguments", "ref is missing"),
        ('{"name": "pay"}', "out_of_order", "the next step is get"),
        ('{"name": "status"}', "out_of_order", "the next step is get"),
    ],
)
def test_a_slip_costs_one_unit_and_says_why(reply, slip, hint):
    obs, reward, ended, _, info = chat(READ, CHECKED_WRITE).step(reply)
    assert (reward, ended, info["event"], info["slips"]) == (-0.05, False, "idle", [slip])
    assert info["regret"] == pytest.approx(0.05)
    assert hint in obs


def test_several_calls_run_in_order_and_each_gets_an_answer():
    env = chat(SET)
    _, reward, ended, _, info = env.step(f"wait() {env.tool_call(CALL)} finish() wait()")
    answers = [message["content"] for message in info["messages"] if message["role"] == "tool"]
    assert (reward, ended, info["outcome"]) == (pytest.approx(0.9), True, "success")
    assert (len(answers), answers[-1]) == (4, "Not run: the task has ended.")


def test_the_prompt_has_the_plan_only_when_guided():
    for guided in (True, False):
        env = gym.make(
            "ToolRecoveryChat-v0", tasks="workflows", guided=guided, harm=3, noise={"gone": 0.125}
        )
        _, info = env.reset(seed=0, options={"task": "retail-refund-00"})
        error, _ = do(env.unwrapped, '{"name": "send_receipt"}')
        system, user = (message["content"] for message in info["messages"])
        assert ("find_customer" in user) is ("find_customer" in error) is guided
        assert "-3 for" in system
        assert "gone 0.125" in system
        assert "Budget: 17 units" in user


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_episode_has_its_own_database(clone):
    env = gym.make("ToolRecoveryChat-v0", tasks="workflows", noise=0).unwrapped
    env.reset(seed=0, options={"task": "retail-refund-00"})
    do(env, CALL, CALL, CALL)
    twin = clone(env)
    assert do(twin, CALL, CALL, FINISH)[1]["outcome"] == "success"
    counts = [
        each.database.execute("SELECT count(*) FROM refunds").fetchone()[0] for each in (env, twin)
    ]
    assert counts == [0, 1]


def test_text_survives_a_vector_env():
    envs = gym.make_vec("ToolRecoveryChat-v0", 2)
    envs.reset(seed=0)
    obs = envs.step(('{"name": "é\U0001f4a5"}', "wait()"))[0]
    assert "é\U0001f4a5" in obs[0]
    assert obs[1] == "Waited 1 s."


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": [{**SET, "tool": "wait"}], "tools": None}, "'wait' is reserved"),
        ({"prompt": None}, "tools but no prompt"),
        ({"tools": [{"name": "other"}]}, "do not include 'get'"),
        ({"tools": [{"title": "get"}]}, "OpenAI's format"),
        ({"answer": None}, "needs stale: 0"),
        ({"answer": ["size"]}, "nothing at 'size'"),
    ],
)
def test_a_task_that_chat_cannot_show_fairly_is_refused(change, message):
    task = {"id": "t", "prompt": "Get it.", "tools": [{"name": "get"}], "answer": ["n"]}
    task["steps"] = [{**READ, "result": {"n": 1}}]
    gym.make("ToolRecoveryChat-v0", tasks=[task])
    with pytest.raises(ValueError, match=f"task 't' cannot run in chat: .*{message}"):
        gym.make("ToolRecoveryChat-v0", tasks=[task | change])


@pytest.mark.slow
@pytest.mark.parametrize("split", ["train", "test"])
def test_the_text_holds_what_an_agent_needs(split):
    report = evaluate(ROOT / "policies/text_rule.py", tasks="workflows", split=split)
    assert report.err < 0.08
    assert not any(report.slips.values())


@pytest.mark.parametrize("reply", ["", "finish(answer='done')"])
def test_doing_nothing_or_only_claiming_never_succeeds(reply):
    assert (
        evaluate(lambda messages, tools: reply, tasks="workflows", split="all", episodes=200).tsr
        == 0
    )


class Sloppy:
    """A competent agent whose replies are spoilt now and then, by its own random choice."""

    def __init__(self, spoil):
        self.spoil, self.rule = spoil, runpy.run_path(ROOT / "policies/text_rule.py")["TextRule"]()

    def reset(self):
        self.rule.reset()
        self.intended = None

    def __call__(self, messages, tools):
        if not (self.intended and messages[-1]["content"].startswith("Invalid")):
            self.intended = self.rule(messages, tools)
        rng = random.Random(json.dumps(messages))
        return self.spoil(self.intended, rng, tools) if rng.random() < 0.25 else self.intended


def guess_arguments(call, rng, tools):
    keys = call["arguments"].keys() - {"answer"}
    return call | {
        "arguments": call["arguments"] | {key: rng.randrange(10**5) for key in sorted(keys)}
    }


def miscopy_answer(call, rng, tools):
    return call | {"arguments": {"answer": "41"}} if call["name"] == "finish" else call


def call_out_of_order(call, rng, tools):
    names = [
        tool["function"]["name"] for tool in tools if "_backup" not in tool["function"]["name"]
    ]
    return {
        "name": rng.choice([n for n in names if n != call["name"] and n.startswith("get_")]),
        "arguments": {},
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "slip"),
    [
        (guess_arguments, "bad_arguments"),
        (miscopy_answer, "wrong_answer"),
        (call_out_of_order, "out_of_order"),
    ],
)
def test_regret_is_still_the_loss_of_return_for_sloppy_agents(spoil, slip):
    report = evaluate(Sloppy(spoil), tasks="workflows", episodes=1500)
    assert report.slips[slip] > 50
    assert 0 < report.err_rollout_ci[0] < report.err < report.err_rollout_ci[1]
    assert 0 < report.pre_failure_err < report.err
