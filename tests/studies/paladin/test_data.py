import json
import re

import gymnasium as gym
import pytest
from model_server import completion, serving

from recov_env import Action
from recov_env.envs.chat.reader import read_reply
from recov_env.envs.chat.wordings import WORDINGS, wordings
from recov_env.envs.settings import Settings
from recov_env.policies.llm.decision import read_choice
from recov_env.policies.llm.requests import EXAMPLES

MODES = pytest.mark.parametrize("mode", ["decision", "prompted", "native"])


@pytest.fixture
def corpus(recov, tmp_path):
    def make(*options, count=200):
        path = tmp_path / "data.jsonl"
        status, _, err = recov("paladin", "data", "--count", count, "--out", path, *options)
        assert status == 0, err
        return [json.loads(line) for line in path.read_text("utf-8").splitlines()]

    return make


def taught(trajectory):
    skipped = len(EXAMPLES) if trajectory["mode"] == "prompted" else 0
    return [each for each in trajectory["messages"][1 + skipped :] if each["role"] == "assistant"]


@pytest.mark.slow
@MODES
def test_every_action_taught_has_no_regret(corpus, mode):
    env = gym.make("ToolRecoveryChat-v0", tasks="workflows").unwrapped
    trajectories = corpus("--mode", mode)
    for trajectory in trajectories:
        env.reset(seed=0, options={"episode": trajectory["episode"]})
        turns, flaws = iter(taught(trajectory)), 0
        for action in (Action[name] for name in trajectory["actions"].split(",")):
            call = env.tool_call(action)
            if env.step(call)[4]["regret"]:
                flaws += 1
            elif mode == "decision":
                assert read_choice(next(turns)["content"]) is action
            else:
                turn = next(turns)
                said = turn["content"] if mode == "prompted" else json.dumps(turn)
                assert read_reply(said).calls == read_reply(call).calls
        assert (flaws, next(turns, None)) == (trajectory["flawed"], None)
    assert sum(each["flawed"] > 0 for each in trajectories) == 40


@pytest.mark.slow
@MODES
def test_the_shares_hold_and_nothing_of_the_test_split_shows(corpus, mode):
    trajectories = corpus("--mode", mode, count=600)
    assert sum(bool(each["faults"]) for each in trajectories) == 480
    for each in trajectories:
        recovers = [turn["content"].startswith("Recovery: ") for turn in taught(each)]
        assert not recovers[0] or each["flawed"]
        assert any(recovers) == bool(each["faults"]) or each["flawed"]
    outcomes = {each["outcome"] for each in trajectories}
    assert "gave_up" in outcomes
    assert not outcomes & {"quit", "false_claim", "duplicate_write"}

    text = json.dumps(trajectories)
    train, test = (
        {step.tool for task in Settings.of(tasks="workflows", split=s).tasks for step in task.steps}
        for s in ("train", "test")
    )
    assert test - train
    assert not (test - train) & set(re.findall(r"\w+", text))
    unseen = [max(re.split(r"{\w+}", w), key=len) for e in WORDINGS for w in wordings(e, "test")]
    assert [wording for wording in unseen if wording in text] == []


@pytest.mark.slow
@MODES
def test_datasets_loads_it_and_trl_takes_it_for_a_conversation(corpus, mode, tmp_path):
    import datasets
    from trl.data_utils import is_conversational

    trajectories = corpus("--mode", mode, count=30)
    loaded = datasets.Dataset.from_json(str(tmp_path / "data.jsonl"), cache_dir=str(tmp_path))
    assert all(map(is_conversational, loaded))
    for row, written in zip(loaded, trajectories, strict=True):
        assert [m["content"] for m in row["messages"]] == [
            m["content"] for m in written["messages"]
        ]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:216 of the teacher's 240")
def test_a_teacher_rewords_diagnoses_and_cannot_change_an_action(corpus, tmp_path):
    def answer(body, _):
        is_outage = "outage" in body["messages"][0]["content"]
        if "rate limit" in body["messages"][0]["content"]:
            return completion({"content": "It is limited, so do not"}, finish="length")
        return completion({"content": "It is down for now." if is_outage else "Action: finish"})

    with serving(answer) as url:
        teacher = {"backend": "openai", "base_url": url, "model": "m"}
        (tmp_path / "teacher.yaml").write_text(json.dumps(teacher))
        reworded = corpus("--teacher", tmp_path / "teacher.yaml")
    plain = json.dumps(corpus())
    assert json.dumps(reworded) != plain
    assert json.dumps(reworded) == re.sub(
        r"(?<=Recovery: )outage, .*?\.", "It is down for now.", plain
    )


@pytest.mark.slow
def test_a_kind_that_cannot_occur_is_an_error_that_leaves_the_file_alone(recov, tmp_path):
    (out := tmp_path / "data.jsonl").write_text("mine")
    status, _, err = recov("paladin", "data", "--noise", 0, "--count", 5, "--out", out)
    assert (status, out.read_text()) == (2, "mine")
    assert "raise the noise" in err


@pytest.mark.parametrize("player", ["random", "backoff"])
def test_the_oracle_labels_each_turn_that_a_player_reaches(corpus, player):
    env = gym.make("ToolRecoveryChat-v0", tasks="workflows").unwrapped
    corrected = 0
    for trajectory in corpus("--player", player, "--no-diagnoses", count=20):
        env.reset(seed=0, options={"episode": trajectory["episode"]})
        played = [Action[name] for name in trajectory["actions"].split(",")]
        for action, turn in zip(played, taught(trajectory), strict=True):
            values = env.q_values()
            assert turn["regrets"] == pytest.approx(values.max() - values, abs=1e-6)
            assert turn["regrets"][read_choice(turn["content"])] == 0
            corrected += read_choice(turn["content"]) is not action
            env.step(env.tool_call(action))
    assert corrected >= 10


def test_the_brief_prompt_teaches_one_action_where_nothing_is_wrong(corpus):
    trajectories = corpus("--prompt", "brief", "--no-diagnoses", "--faults", 0, count=60)
    turns = {
        (asked["content"].splitlines()[0], said["content"])
        for each in trajectories
        for asked, said in zip(each["messages"][1::2], each["messages"][2::2], strict=True)
    }
    assert any("VERIFY" in each["actions"] for each in trajectories)
    assert turns == {("All is well.", "call"), ("The task is complete.", "finish")}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--mode", "native", "--player", "retry"], "decision mode only"),
        (["--mode", "prompted", "--prompt", "brief"], "decision mode only"),
        (["--prompt", "short"], "brief"),
        (["--player", "retyr"], "retry"),
        (["--no-diagnoses", "--teacher", "teacher.yaml"], "needs them"),
    ],
)
def test_options_that_do_not_go_together_are_refused(recov, tmp_path, options, cause):
    status, _, err = recov("paladin", "data", "--out", tmp_path / "data.jsonl", *options)
    assert status
    assert cause in err
    assert not list(tmp_path.iterdir())
