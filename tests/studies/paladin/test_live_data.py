import json

import pytest

from recov_env import live
from recov_env.envs.chat.reader import read_reply
from recov_env.tasks.live.suites.source import load_suite

pytestmark = pytest.mark.filterwarnings("ignore:small sample")


@pytest.fixture
def corpus(recov, tmp_path):
    def make(*options, count=30):
        path = tmp_path / "data.jsonl"
        status, _, err = recov("paladin", "live-data", "--count", count, "--out", path, *options)
        assert status == 0, err
        return [json.loads(line) for line in path.read_text("utf-8").splitlines()]

    return make


def taught(trajectory):
    return [each for each in trajectory["messages"] if each["role"] == "assistant"]


def test_an_agent_that_repeats_the_trajectories_has_no_regret_and_sees_the_same(corpus):
    trajectories = corpus("--inject", 0.6, "--hints", 0, "--seed", 3)
    turns = ((each, n, m) for each in trajectories for n, m in enumerate(each["messages"]))
    script = (turn for turn in turns if turn[2]["role"] == "assistant")

    def repeating(messages, tools):
        trajectory, place, message = next(script)
        assert tools == trajectory["tools"]
        assert messages[-1]["content"] == trajectory["messages"][place - 1]["content"]
        return message["tool_calls"][0]["function"]

    report = live.evaluate(repeating, "workflows", split="train", episodes=30, inject=0.6, seed=3)
    assert (report.err, next(script, None)) == (0, None)
    assert report.incidents == sum(len(e["faults"].split(",")) for e in trajectories if e["faults"])
    assert 20 < sum(each["outcome"] == "finished" for each in trajectories) <= 30 * report.tsr < 30


def test_a_diagnosis_comes_before_each_remedy_and_nothing_of_the_test_split_shows(corpus):
    trajectories = corpus("--inject", 0.6, "--hints", 1)
    test_tasks = {each.id for each in load_suite("workflows", "test").selection.scenarios}
    assert not test_tasks & {each["task"] for each in trajectories}
    diagnoses = set()
    for messages in (each["messages"] for each in trajectories):
        for shown, said in zip(messages[1::2], messages[2::2], strict=True):
            diagnoses.add(said["content"])
            if shown["content"].startswith("Error"):
                assert said["content"].startswith("Recovery: ")
            elif shown["role"] == "user":
                assert said["content"] == ""
    assert "Recovery: write in doubt, check ready, check it." in diagnoses
    assert "\\nHint: " in json.dumps(trajectories)
    assert "Recovery:" not in json.dumps(corpus("--inject", 0.6, "--no-diagnoses", count=5))


def test_prompted_mode_has_the_same_calls_as_text(corpus):
    (native,), (prompted,) = (corpus("--mode", mode, count=1) for mode in ("native", "prompted"))
    said = [read_reply(m["content"]).calls[0] for m in taught(prompted) if m.get("weight", 1)]
    assert [call._asdict() for call in said] == [
        message["tool_calls"][0]["function"] for message in taught(native)
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--mode", "decision"], "native"),
        (["--tools", "controlled"], "has no real tools"),
        (["--mode", "prompted", "--calls-as-text"], "native mode only"),
        (["--count", 0], "count"),
    ],
)
def test_bad_options_name_the_cause(recov, tmp_path, options, cause):
    status, _, err = recov("paladin", "live-data", "--out", tmp_path / "data.jsonl", *options)
    assert status
    assert cause in err
    assert not list(tmp_path.iterdir())


PLAYER = '''
def policy(messages, tools):
    """It wastes a reply, and then gives up."""
    return {"name": "describe_tools" if len(messages) == 2 else "give_up", "arguments": {}}
'''


@pytest.mark.parametrize("mode", ["native", "prompted"])
def test_the_oracle_takes_over_at_a_players_first_costly_reply(corpus, tmp_path, mode):
    (player := tmp_path / "player.py").write_text(PLAYER)
    options = "--tools", "operations-easy", "--inject", 0, "--mode", mode
    for trajectory in corpus(*options, "--player", player, count=4):
        said = [json.dumps(each) for each in taught(trajectory)]
        weights = [each.get("weight", 1) for each in taught(trajectory)]
        first = weights.index(1)
        assert "describe_tools" in said[first - 1]
        assert weights[first:] == [1] * (len(said) - first)
        assert not any("give_up" in each for each in said[first - 1 :])
        assert trajectory["outcome"] == "finished"


def test_a_player_that_loops_is_stopped_soon(corpus, tmp_path):
    (player := tmp_path / "player.py").write_text(PLAYER.replace('"give_up"', '"describe_tools"'))
    (trajectory,) = corpus("--tools", "operations-easy", "--inject", 0, "--player", player, count=1)
    assert [each.get("weight") for each in taught(trajectory)].count(0) == 3


def test_a_player_must_make_real_calls(recov, tmp_path):
    status, _, err = recov("paladin", "live-data", "--player", "backoff", "--out", tmp_path / "d")
    assert status
    assert "the player must be a language model" in err
