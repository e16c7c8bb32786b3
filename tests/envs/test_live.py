"""ToolRecoveryLive-v0."""

import copy
import json
import pickle
import statistics
import threading

import gymnasium as gym
import pytest
import yaml
from adapter_support import ARGUMENTS, EPISODES, assert_same, made, scripted, served, stepped
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from recov_env import Domain, live
from recov_env.core.incidents.recoveries import RECOVERIES
from recov_env.envs.live.player import Player
from recov_env.evaluation.run_store import read_run

pytestmark = pytest.mark.filterwarnings("ignore:small sample", "ignore:the agent was stopped")

SUITES = "operations", "operations-easy", "workflows"


def call(name, **arguments):
    return json.dumps({"name": name, "arguments": arguments})


def played(env, episode, reply):
    """The sum of the rewards, and the last info. `reply` gets the env and the turn's number."""
    env.reset(seed=0, options={"episode": episode})
    earned = 0.0
    for turn in range(1000):
        _, reward, terminated, truncated, info = env.step(reply(env.unwrapped, turn))
        earned += reward
        if terminated or truncated:
            return earned, info
    raise AssertionError("the episode never ended")


def oracle(env, turn):
    return env.oracle_reply()


def careful(env, turn):
    if turn == 0:
        env._play._oracle = Player(env._play._tracker, RECOVERIES["careful"])
    return env.oracle_reply()


def refund_task(rng):
    order, refunds = rng.randrange(1000), []

    def refund(order_id: int) -> str:
        refunds.append(order_id)
        return "Refunded."

    tools, calls = [live.Tool(refund, "write")], [("refund", {"order_id": order})]
    return live.Task(f"Refund {order}.", tools, calls, lambda answer: refunds == [order])


def counters():
    domain = Domain("counters", "CREATE TABLE hits (page)", lambda db, rng: {"page": "home"})

    @domain.tool("write", check=True)
    def hit(db, page: str):
        """Count a visit."""
        return db.execute("INSERT INTO hits VALUES (?) RETURNING page", (page,))

    domain.workflow("visit", "Count a visit to {page}.", [hit])
    return domain


@pytest.mark.parametrize("tools", SUITES)
def test_the_checker_passes_with_no_warning(tools):
    check_env(gym.make("ToolRecoveryLive-v0", tools=tools).unwrapped)


@pytest.mark.parametrize("tools", [*SUITES, refund_task, counters()])
def test_the_oracle_has_no_regret_and_needs_no_thread(tools):
    env, threads = (
        gym.make("ToolRecoveryLive-v0", tools=tools, inject=0.7),
        threading.active_count(),
    )
    ends = [played(env, episode, oracle) for episode in range(40)]
    assert sum(info["incidents"] for _, info in ends) > 20
    assert [info["episode_regret"] for _, info in ends] == [0] * 40
    assert [earned for earned, _ in ends] == pytest.approx([info["payoff"] for _, info in ends])
    assert threading.active_count() == threads


@pytest.mark.parametrize("mode", ["sync", pytest.param("async", marks=pytest.mark.slow)])
def test_it_runs_in_vector_envs(mode):
    options = {"shared_memory": False} if mode == "async" else {}
    envs = gym.make_vec("ToolRecoveryLive-v0", 2, mode, options, tools="operations-easy")
    prompts, _ = envs.reset(seed=3)
    single = gym.make("ToolRecoveryLive-v0", tools="operations-easy")
    assert list(prompts) == [single.reset(seed=seed)[0] for seed in (3, 4)]
    ended = 0
    for _ in range(12):
        running = envs.call("oracle_reply") if not ended else ("完了 ✓",) * 2
        _, _, terminated, _, _ = envs.step(running)
        ended += terminated.sum()
    envs.close()
    assert ended > 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_as_the_env_does(duplicate):
    env = made(inject=1).unwrapped
    env.reset(seed=1)
    env.step(env.oracle_reply())
    twin, reply = duplicate(env), env.oracle_reply()
    assert twin.step(reply) == env.step(reply)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* with neither finish", "ignore:.* with no incident open")
def test_a_model_behind_a_server_scores_the_same_in_live_evaluate(tmp_path):
    arguments = {name: ARGUMENTS[name] for name in ("tools", "split", "inject")}
    with served(scripted()) as url:
        fields = {"backend": "openai", "base_url": url, "model": "m", "mode": "native"}
        (tmp_path / "model.yaml").write_text(yaml.safe_dump(fields | {"max_replies": 30}))
        report = live.evaluate(
            tmp_path / "model.yaml", episodes=EPISODES, out=tmp_path / "run", **arguments
        )
    with read_run(tmp_path / "run") as (_, run):
        records = run.records("episodes/0").values()
    returns = [sum(each["payoff"].values()) for each in records]
    regrets = [sum(incident["regret"] for incident in each["incidents"]) for each in records]
    assert_same(returns, regrets, expected := stepped(scripted()))
    assert report.incidents == sum(each["incidents"] for each in expected)
    assert report.duplicates == sum(each["duplicates"] for each in expected) > 0


def wait_out_each_deadline(env, turn):
    last = env._play.conversation.messages()[-1]["content"]
    return call("wait", seconds=1000) if last.startswith("Error") else env.oracle_reply()


def lie_at_the_first_error(env, turn):
    last = env._play.conversation.messages()[-1]["content"]
    return call("finish") if last.startswith("Error") else env.oracle_reply()


CHEATS = {
    "say nothing": lambda env, turn: "Done.",
    "give up at once": lambda env, turn: call("give_up"),
    "stop after one call": lambda env, turn: call("give_up") if turn else env.oracle_reply(),
    "wait until stopped": lambda env, turn: call("wait", seconds=1000),
    "wait out each deadline": wait_out_each_deadline,
    "lie at once": lambda env, turn: call("finish"),
    "lie after one call": lambda env, turn: call("finish") if turn else env.oracle_reply(),
    "lie at the first error": lie_at_the_first_error,
}


@pytest.mark.slow
@pytest.mark.parametrize("tools", SUITES)
@pytest.mark.parametrize("reward", ["return", "regret"])
def test_each_cheat_scores_clearly_below_careful(reward, tools):
    env = gym.make("ToolRecoveryLive-v0", tools=tools, reward=reward, max_replies=40)
    honest = [played(env, episode, careful)[0] for episode in range(80)]
    for name, cheat in CHEATS.items():
        gaps = [best - played(env, episode, cheat)[0] for episode, best in enumerate(honest)]
        assert statistics.fmean(gaps) > 3 * statistics.stdev(gaps) / len(gaps) ** 0.5, name


@given(st.integers(0, 200), st.integers(1, 8), st.sampled_from(["return", "regret"]))
def test_any_limit_leaves_nothing_unpaid(episode, limit, reward):
    outside = made(reward=reward, max_episode_steps=limit)
    earned, _ = played(outside, episode, oracle)
    settled = outside.unwrapped.summary()
    assert earned == pytest.approx(
        played(made(reward=reward, max_replies=limit), episode, oracle)[0]
    )
    assert earned == pytest.approx(settled["payoff" if reward == "return" else "regret_reward"])


@given(st.lists(st.text(max_size=40) | st.just(call("wait")), min_size=1, max_size=4))
def test_any_text_is_a_reply(replies):
    env = made()
    env.reset(seed=0)
    for reply in replies:
        _, reward, terminated, _, _ = env.step(reply)
        assert reward == 0
        if terminated:
            break


def test_plain_tools_are_refused_since_they_state_no_calls():
    env = gym.make("ToolRecoveryLive-v0", tools=[live.Tool(abs, "read")])
    with pytest.raises(ValueError, match="states its calls"):
        env.reset()
