"""`evaluate`, `load_policy` and SB3's models on the incident envs."""

import json
import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import TransformAction
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from support import wandb_history

import recov_env
from recov_env import Action, RegretCallback, compare, evaluate, live, load_policy, make_sb3_env
from recov_env.evaluation.stored import load_reports

pytestmark = pytest.mark.filterwarnings("ignore:small sample", "ignore:.*is out of date")

ENV = "ToolIncident-v1"
TOOL = {"effect": "write", "check": True, "reauth": True}


def model_on(venv, algorithm=PPO):
    return algorithm("MlpPolicy", venv, n_steps=8, batch_size=16, seed=0, device="cpu").learn(32)


def stepped_err(policy_for, episodes, **arguments):
    """The mean of the env's own regrets, and its standard error."""
    env, regrets = gym.make(ENV, **arguments), []
    policy = policy_for(env)
    for episode in range(episodes):
        (obs, _), info = env.reset(seed=episode), {}
        while "outcome" not in info:
            obs, *_, info = env.step(policy(obs))
        regrets.append(info["episode_regret"])
    return np.mean(regrets), np.std(regrets) / math.sqrt(episodes)


def test_varied_passes_the_checker_and_draws_many_problems():
    env = gym.make(ENV, tool="varied").unwrapped
    check_env(env)
    starts = np.array([env.reset(seed=seed)[0] for seed in range(60)])
    for field in ("effect.write", "has_check", "harm", "ticks", "time_cost"):
        assert len(set(starts[:, env.observation_fields.index(field)])) > 1


def test_retrying_has_its_exact_err():
    """Of a write with a check, as the design gives it."""
    low, high = evaluate("retry", env_id=ENV, episodes=4000).err_ci
    assert low < 0.928 < high < low + 0.2


@pytest.mark.parametrize("name", ["oracle", "careful", "backoff"])
def test_a_built_in_has_the_same_err_in_a_users_loop(name):
    mean, error = stepped_err(lambda env: load_policy(name, env), 600, tool=TOOL)
    report = evaluate(name, tool=TOOL, episodes=2000)
    assert report.err == pytest.approx(mean, abs=4 * error)
    assert (report.err == 0) == (name == "oracle")


@pytest.mark.parametrize(
    "make", [lambda: gym.make_vec(ENV, 4, tool=TOOL), lambda: make_sb3_env(4, 0, tool=TOOL)]
)
def test_the_oracle_plays_vector_envs(make):
    envs = make()
    oracle, regrets = load_policy("oracle", envs), []
    envs.reset()
    for _ in range(100):
        infos = envs.step(oracle(None))[-1]
        is_sb3 = isinstance(infos, list)
        regrets += [each["regret"] for each in infos] if is_sb3 else [*infos.get("regret", ())]
    assert len(regrets) > 300
    assert not any(regrets)


def test_a_vector_env_holds_each_retry_after_whichever_comes_first():
    noise = {"rate_limit": 0.3, "hinted": 0.7, "retry_after_seconds": [[0.5, 0.5], [30, 0.5]]}
    envs, one = gym.make_vec(ENV, 4, noise=noise), gym.make(ENV, noise=noise)
    for seed in range(0, 80, 4):
        together = envs.reset(seed=seed)[1]["retry_after"].astype(float)
        alone = [one.reset(seed=seed + n)[1]["retry_after"] for n in range(4)]
        assert np.array_equal(together, np.array(alone, float), equal_nan=True)


def test_sb3s_env_is_the_gymnasium_env():
    ours, theirs = make_sb3_env(3, 5, tool=TOOL), make_vec_env(ENV, 3, 5, env_kwargs={"tool": TOOL})
    assert np.array_equal(ours.reset(), theirs.reset())
    for actions in np.random.default_rng(0).integers(8, size=(100, 3)):
        (*arrays, infos), (*expected, expected_infos) = ours.step(actions), theirs.step(actions)
        assert all(map(np.array_equal, arrays, expected))
        for info, other in zip(infos, expected_infos, strict=True):
            assert np.array_equal(*(each.get("terminal_observation") for each in (info, other)))
    with pytest.raises(AttributeError, match="fixed"):
        ours.set_attr("noise", 0.5)


def test_a_function_that_never_ends_is_stopped_and_charged():
    report = evaluate(lambda obs: Action.INSPECT, env_id=ENV, episodes=50)
    assert report.mean_return == pytest.approx(-1)
    assert report.err == pytest.approx(report.optimal_return + 1)


def test_a_function_with_memory_gets_a_fresh_copy_for_each_episode():
    class ThreeTries:
        def reset(self):
            self.left = 3

        def __call__(self, obs):
            self.left -= 1
            return Action.CALL if self.left >= 0 else Action.GIVE_UP

    own, built_in = (evaluate(each, env_id=ENV, episodes=200) for each in (ThreeTries(), "retry"))
    assert (own.err, own.duplicates) == (built_in.err, built_in.duplicates)
    assert own.duplicates == round(own.outcomes["duplicate_write"] * 200) > 0


@pytest.mark.filterwarnings("ignore:the agent was stopped", "ignore:.*disagree", "ignore:in . epi")
@pytest.mark.parametrize("env_id", ["ToolIncident-v0", ENV])
@pytest.mark.parametrize("algorithm", [PPO, MaskablePPO])
def test_a_model_plays_its_env_and_a_live_suite_from_memory_or_a_file(env_id, algorithm, tmp_path):
    model = model_on(make_sb3_env(2, 0, env_id=env_id), algorithm)
    model.save(path := tmp_path / "model.zip")
    report = evaluate(model, episodes=30)
    assert report.rules == int(env_id[-1])
    assert report.err == evaluate(path, env_id=env_id, episodes=30).err > 0
    on_suite = [live.evaluate(each, "operations-easy", episodes=10) for each in (model, path)]
    assert on_suite[0].payoff == on_suite[1].payoff
    assert on_suite[0].err > 0


def test_a_model_under_vec_normalize_is_shown_what_it_was_trained_on():
    venv = VecNormalize(make_sb3_env(2, 0, env_id=ENV))
    model = model_on(venv)

    def by_hand(obs):
        return model.predict(venv.normalize_obs(obs), deterministic=True)[0]

    assert evaluate(model, episodes=20).err == evaluate(by_hand, env_id=ENV, episodes=20).err


def test_what_cannot_be_measured_is_refused():
    def reversing(env):
        return TransformAction(env, lambda action: 7 - action, None)

    on_plans, on_incidents = model_on(make_sb3_env(2, 0)), model_on(make_sb3_env(2, env_id=ENV))
    refusals = {
        "TransformAction": lambda: evaluate(
            model_on(make_vec_env(ENV, 2, wrapper_class=reversing))
        ),
        "cannot play an incident env": lambda: evaluate(on_plans, env_id=ENV),
        "cannot play live": lambda: live.evaluate(on_plans, "operations"),
        "cannot play a plan": lambda: evaluate(on_incidents, env_id="ToolRecoveryHard-v0"),
        "pass env_id": lambda: evaluate("careful"),
        "only on plans": lambda: evaluate("playbook", env_id=ENV),
        "exact is for": lambda: evaluate("retry", env_id=ENV, exact=True),
        "leave out harm": lambda: evaluate("retry", tool="varied", harm=2),
    }
    for words, attempt in refusals.items():
        with pytest.raises(ValueError, match=words):
            attempt()


def test_a_stored_run_opens_gates_and_reports(recov, tmp_path):
    options = "--env-id", ENV, "--harm", 1, "--episodes", 300
    status, printed, _ = recov("eval", "careful", *options, "--out", tmp_path / "a", "--json")
    (stored,) = load_reports(tmp_path / "a")
    assert status == 0
    assert stored.err == json.loads(printed)[0]["err"]
    assert compare(stored, evaluate("careful", env_id=ENV, harm=1, episodes=300)).err == 0
    assert recov("eval", "retry", *options, "--baseline", tmp_path / "a")[0] == 1
    assert recov("report", tmp_path / "a", "--out", tmp_path / "a.html")[0] == 0
    assert "ToolIncident-v1: write with a check" in (tmp_path / "a.html").read_text()
    assert "budget" in recov("eval", "careful", *options, "--budget", 9)[2]


@pytest.mark.slow
def test_the_callback_logs_a_curve_to_wandb(tmp_path):
    callback = RegretCallback(every=16, episodes=40, out=tmp_path)
    model = PPO("MlpPolicy", make_sb3_env(2, env_id=ENV), n_steps=8, batch_size=16, device="cpu")
    model.learn(32, callback)
    errs = [point["err"] for point in callback.curve]
    assert errs[-1] == evaluate(model, episodes=40).err
    assert [row["eval/err"] for row in wandb_history(tmp_path)] == pytest.approx(errs)
    assert (tmp_path / "curve.png").exists()


@pytest.mark.slow
def test_recov_train_learns_resumes_and_reports(recov, tmp_path, monkeypatch):
    monkeypatch.setattr("recov_env.training.sb3.callback._POINTS", 1)
    command = "train", "--tool", '{"effect": "read"}', "--steps", 100_000, "--out", tmp_path / "run"
    status, printed, _ = recov(*command, "--json")
    model, oracle, _ = json.loads(printed)["reports"]
    assert status == 0
    assert oracle["err"] == 0 < model["err"] < evaluate("retry", tool={"effect": "read"}).err
    assert json.loads(recov.ok(*command, "--json"))["reports"][0] == model
    assert recov("report", tmp_path / "run", "--out", tmp_path / "run.html")[0] == 0
    assert "PPO" in (tmp_path / "run.html").read_text()


def test_live_reports_can_be_averaged():
    reports = [evaluate(name, env_id=ENV, episodes=200) for name in ("retry", "backoff")]
    mean = recov_env.aggregate(reports)
    assert mean.err == pytest.approx((reports[0].err + reports[1].err) / 2)
    assert mean.err_ci[0] < reports[1].err < reports[0].err < mean.err_ci[1]
