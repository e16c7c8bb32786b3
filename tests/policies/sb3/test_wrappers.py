"""A policy is measured inside the wrappers that it was trained in."""

import copy
import sqlite3
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from sb3_support import err_in_wrappers, small_model
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecNormalize,
)
from support import READ, WRITE, one_task

from recov_env import Action, compare, describe, evaluate, make_sb3_env
from recov_env.policies.loading import load_plan_policy
from recov_env.policies.sb3.policy import Sb3Policy

pytestmark = pytest.mark.filterwarnings("ignore:small sample")

EPISODES = 12
SMALL = {"tasks": one_task(READ, WRITE), "split": "all", "budget": 4}


def make(**arguments):
    return gym.make("ToolRecovery-v0", **arguments)


class Flipped(gym.ObservationWrapper):
    def observation(self, obs):
        return 1 - obs


class Rotated(gym.ActionWrapper):
    def action(self, action):
        return (action + 1) % 6 if action < 6 else action


class Smoothed(gym.ObservationWrapper):
    """It remembers, though its class does not show it."""

    last = 0

    def observation(self, obs):
        shown, self.last = (obs + self.last) / 2, obs
        return shown


class ShowsReward(gym.Wrapper):
    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs + np.float32(reward), reward, *rest


class Logged(gym.Wrapper):
    """Changes only rewards and writes a log, though its class does not show it."""

    def __init__(self, env, file):
        super().__init__(env)
        self.file, self.lock = file, threading.Lock()

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        with self.lock:
            print(action, file=self.file, flush=True)
        return obs, 2 * reward, *rest


class Doubled(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.database = sqlite3.connect(":memory:")

    def reward(self, reward):
        return 2 * reward


class Uncopyable(Flipped):
    def __init__(self, env):
        super().__init__(env)
        self.database = sqlite3.connect(":memory:")


class VecClock(VecEnvWrapper):
    """Its state is sized for the envs that it was made around."""

    def __init__(self, venv):
        super().__init__(venv)
        self.turns = np.zeros((venv.num_envs, 1), np.float32)

    def reset(self):
        self.turns[:] = 0
        return self.venv.reset()

    def step_wait(self):
        obs, rewards, dones, infos = self.venv.step_wait()
        self.turns += 0.2
        self.turns[dones] = 0
        return obs + self.turns, rewards, dones, infos


def stacked(env):
    return wrappers.FlattenObservation(wrappers.FrameStackObservation(env, 3))


def asks_the_env(env):
    def scaled(obs):
        return obs * np.float32(env.unwrapped.action_masks().mean())

    return wrappers.TransformObservation(env, scaled, env.observation_space)


WRAPS = {
    "flipped": Flipped,
    "frames": stacked,
    "actions": Rotated,
    "closure": asks_the_env,
    "time limit": lambda env: wrappers.TimeLimit(env, 3),
    "repeats": lambda env: wrappers.MaxAndSkipObservation(env, 2),
    "rewards": lambda env: ShowsReward(wrappers.TransformReward(env, lambda reward: 9 * reward)),
    "uncopyable rewards": lambda env: Flipped(Doubled(env)),
    "several": lambda env: Rotated(stacked(wrappers.TimeLimit(Flipped(env), 5))),
}


@pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)
def test_a_model_acts_through_its_envs_wrappers(wrap):
    model = small_model(wrap(make()))
    assert evaluate(model, episodes=EPISODES).err == pytest.approx(
        err_in_wrappers(model, EPISODES, wrap)
    )


@pytest.mark.parametrize("wrap_vec", [VecClock, lambda venv: VecFrameStack(venv, 2)])
@pytest.mark.slow
def test_a_model_acts_through_vec_wrappers_whether_found_or_given(tmp_path, wrap_vec):
    model = small_model(wrap_vec(make_sb3_env(5)))
    model.save(tmp_path / "model.zip")
    expected = pytest.approx(err_in_wrappers(model, EPISODES, wrap_vec=wrap_vec))
    assert evaluate(model, episodes=EPISODES).err == expected
    for wrap in (wrap_vec, lambda env: wrap_vec(DummyVecEnv([lambda: env]))):
        assert evaluate(tmp_path / "model.zip", episodes=EPISODES, wrap=wrap).err == expected


@pytest.mark.parametrize("scales_first", [True, False])
@pytest.mark.slow
def test_statistics_are_frozen_and_training_is_left_as_it_was(scales_first):
    def wrap_vec(venv):
        if scales_first:
            return VecFrameStack(VecNormalize(venv), 2)
        return VecNormalize(VecFrameStack(venv, 2))

    def started():
        venv = wrap_vec(make_vec_env(lambda: wrappers.NormalizeObservation(make()), 2, seed=0))
        return venv, small_model(venv, 16)

    def frozen(env):
        env = wrappers.NormalizeObservation(env)
        env.obs_rms, env.update_running_mean = copy.deepcopy(venv.envs[0].env.obs_rms), False
        return env

    def frozen_vec(inner):
        outer = wrap_vec(inner)
        scaler = outer.venv if scales_first else outer
        scaler.obs_rms, scaler.training = copy.deepcopy(venv.obs_rms), False
        return outer

    (venv, model), (twin, _) = started(), started()
    expected = err_in_wrappers(model, EPISODES, frozen, frozen_vec)
    assert evaluate(model, episodes=EPISODES).err == pytest.approx(expected)
    for _ in range(3):
        np.testing.assert_array_equal(
            venv.step(np.array([0, 1]))[0], twin.step(np.array([0, 1]))[0]
        )


@pytest.mark.slow
def test_masks_dicts_and_recurrent_state_go_through_wrappers():
    def masked(env):
        return ActionMasker(env, lambda _: np.arange(8) != Action.CALL)

    def as_dict(env):
        space = gym.spaces.Dict({"flipped": env.observation_space})
        return wrappers.TransformObservation(env, lambda obs: {"flipped": 1 - obs}, space)

    for wrap, kinds in (
        (masked, {"algorithm": MaskablePPO}),
        (as_dict, {"kind": "MultiInputPolicy"}),
        (Flipped, {"algorithm": RecurrentPPO, "kind": "MlpLstmPolicy"}),
    ):
        model = small_model(wrap(make()), **kinds)
        expected = pytest.approx(err_in_wrappers(model, EPISODES, wrap))
        assert evaluate(model, episodes=EPISODES).err == expected


def stubborn(obs):
    return Action.CALL if describe(obs).calls_left else Action.FINISH


@pytest.mark.slow
def test_a_function_in_wrappers_faces_the_episodes_of_other_policies():
    def latest(frames):
        return stubborn(frames[-1])

    def wrap(env):
        return wrappers.FrameStackObservation(env, 2)

    plain = evaluate(stubborn, episodes=EPISODES)
    wrapped = evaluate(latest, episodes=EPISODES, wrap=wrap)
    assert (wrapped.err, wrapped.outcomes) == (plain.err, plain.outcomes)
    assert compare(wrapped, plain).err == 0
    assert evaluate(latest, episodes=EPISODES, wrap=wrap, chat=True).err == plain.err


def test_random_wrappers_draw_afresh_in_each_episode_and_the_same_in_each_call():
    class Noisy(gym.ObservationWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.rng = np.random.default_rng(0)

        def observation(self, obs):
            return self.rng.random(), self.np_random.random(), np.random.random()  # noqa: NPY002

    def draws():
        shown = []
        evaluate(lambda obs: shown.append(obs) or Action.GIVE_UP, episodes=EPISODES, wrap=Noisy)
        return shown

    before = np.random.get_state()  # noqa: NPY002
    assert len(np.unique(draws())) == 3 * EPISODES
    assert draws() == draws()
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_rewards_and_monitors_keep_the_fast_path(tmp_path):
    def wrap(env):
        return wrappers.RecordEpisodeStatistics(wrappers.NormalizeReward(Doubled(env)))

    venv = make_vec_env("ToolRecovery-v0", 2, monitor_dir=tmp_path, wrapper_class=wrap)
    assert type(load_plan_policy(small_model(VecNormalize(venv, norm_obs=False)))) is Sb3Policy
    venv.close()


@pytest.mark.slow
def test_a_wrapper_that_logs_is_no_reason_to_refuse_and_logs_no_evaluation(tmp_path):
    with (tmp_path / "log").open("w") as file:
        venv = make_vec_env(make, monitor_dir=tmp_path, wrapper_class=lambda e: Logged(e, file))
        model, plain = small_model(venv), small_model(make())
        for exact in (False, True):
            ours, theirs = (evaluate(m, episodes=50, exact=exact, **SMALL) for m in (model, plain))
            assert ours.err == theirs.err
        venv.close()
    assert load_plan_policy(model).identity() == load_plan_policy(plain).identity()
    assert not (tmp_path / "log").read_text()
    assert len((tmp_path / "0.monitor.csv").read_text().splitlines()) == 2


@pytest.mark.slow
def test_exact_evaluation_goes_through_wrappers_with_no_memory():
    def wrap(env):
        return Rotated(wrappers.TransformObservation(env, np.flip, env.observation_space))

    def inside(obs):
        action = stubborn(np.flip(obs))
        return (action - 1) % 6 if action < 6 else action

    expected = evaluate(stubborn, exact=True, **SMALL)
    report = evaluate(inside, exact=True, wrap=wrap, **SMALL)
    assert (report.err, report.outcomes) == (expected.err, expected.outcomes)
    assert 0 < report.tsr < 1

    model = small_model(Flipped(make()))
    by_hand = evaluate(
        lambda obs: model.predict(1 - obs, deterministic=True)[0], exact=True, **SMALL
    )
    assert evaluate(model, exact=True, **SMALL).err == pytest.approx(by_hand.err)


@pytest.mark.parametrize("name", ["frames", "time limit", "repeats", "rewards", "smoothed"])
@pytest.mark.slow
def test_exact_evaluation_refuses_wrappers_with_memory(name):
    with pytest.raises(ValueError, match="without exact"):
        evaluate(lambda obs: 0, exact=True, wrap=WRAPS.get(name, Smoothed), **SMALL)


def test_what_cannot_be_copied_is_refused_until_wrap_is_given():
    model = small_model(Uncopyable(make()))
    with pytest.raises(ValueError, match=r"Uncopyable cannot be copied .*pass wrap="):
        evaluate(model)
    expected = pytest.approx(err_in_wrappers(model, EPISODES, Flipped))
    assert evaluate(model, episodes=EPISODES, wrap=Uncopyable).err == expected


def test_envs_in_different_wrappers_are_refused():
    with pytest.raises(ValueError, match=r"differ in their wrappers.*pass wrap="):
        evaluate(small_model(DummyVecEnv([make, lambda: Flipped(make())])))


class Swallows(gym.Wrapper):
    def step(self, action):
        return np.zeros(1), 0, False, False, {}


@pytest.mark.parametrize(
    ("policy", "wrap", "message"),
    [
        (stubborn, "Flipped", "wrap must be a function"),
        (stubborn, lambda env: None, "must return the env that it is given"),
        (stubborn, lambda env: Flipped(make()), "must return the env that it is given"),
        (stubborn, wrappers.NormalizeObservation, "with no statistics"),
        (stubborn, VecNormalize, "with no statistics"),
        (lambda obs: 0, Swallows, "never ends"),
        ("playbook", Flipped, "without wrap it faces the same episodes"),
    ],
)
def test_a_wrap_that_cannot_work_is_refused(policy, wrap, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate(policy, episodes=1, wrap=wrap)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_wrappers_in_other_processes_are_fetched_and_a_failure_leaves_them_running():
    def model_in(wrap):
        starts = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
        return small_model(make_vec_env(make, 2, wrapper_class=wrap, **starts), 16)

    model = model_in(asks_the_env)
    expected = pytest.approx(err_in_wrappers(model, EPISODES, asks_the_env))
    assert evaluate(model, episodes=EPISODES).err == expected
    model.env.close()
    with pytest.raises(ValueError, match="pass wrap="):
        evaluate(model)

    model = model_in(Uncopyable)
    with pytest.raises(ValueError, match="Uncopyable cannot be copied"):
        evaluate(model)
    model.learn(16).env.close()

    model = model_in(Doubled)
    assert type(load_plan_policy(model)) is Sb3Policy
    model.env.close()
    assert type(load_plan_policy(model)) is Sb3Policy


@pytest.mark.slow
def test_workers_give_the_same_result():
    model = small_model(VecFrameStack(make_vec_env(make, 3, wrapper_class=asks_the_env), 2))
    assert evaluate(model, episodes=40, workers=2).err == evaluate(model, episodes=40).err
