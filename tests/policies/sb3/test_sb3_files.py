"""A saved model is measured with the statistics beside it, or not at all."""

import collections
import hashlib

import gymnasium as gym
import numpy as np
import pytest
import yaml
from sb3_support import scrambled, small_model
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from recov_env import evaluate, make_sb3_env
from recov_env.policies.loading import load_plan_policy

pytestmark = pytest.mark.filterwarnings("error", "ignore:small sample")

ZOO = "ToolRecovery-v0"


def err(policy, **arguments):
    return evaluate(policy, episodes=20, **arguments).err


def saved(model, folder, name="model.zip", statistics="vecnormalize.pkl"):
    model.save(folder / name)
    if statistics:
        (folder / statistics).parent.mkdir(exist_ok=True)
        model.get_vec_normalize_env().save(folder / statistics)
    return folder / name


def flipped(env):
    return gym.wrappers.TransformObservation(env, lambda obs: 1 - obs, env.observation_space)


@pytest.fixture(scope="module")
def scaled():
    return small_model(VecNormalize(make_sb3_env(4, seed=0)), 32)


@pytest.mark.parametrize(
    ("name", "statistics"),
    [
        ("model.zip", "vecnormalize.pkl"),
        ("model.zip", "vec_normalize.pkl"),
        ("a.zip", "a_vecnormalize.pkl"),
        (f"{ZOO}.zip", f"{ZOO}/vecnormalize.pkl"),
        ("best_model.zip", f"{ZOO}/vecnormalize.pkl"),
    ],
)
def test_statistics_are_found(tmp_path, scaled, name, statistics):
    path = saved(scaled, tmp_path, name, statistics)
    assert err(path) == err(scaled)
    assert load_plan_policy(path).identity() == load_plan_policy(scaled).identity()


@pytest.mark.slow
def test_a_checkpoint_gets_its_own_statistics(tmp_path):
    callback = CheckpointCallback(4, tmp_path, "my_run", save_vecnormalize=True)
    saved(small_model(VecNormalize(make_sb3_env(4, seed=0)), 32, callback=callback), tmp_path)
    venv = VecNormalize.load(tmp_path / "my_run_vecnormalize_16_steps.pkl", make_sb3_env(4))
    path = tmp_path / "my_run_16_steps.zip"
    assert (
        load_plan_policy(path).identity()
        == load_plan_policy(PPO.load(path, venv, "cpu")).identity()
    )
    (tmp_path / "my_run_vecnormalize_16_steps.pkl").unlink()
    with pytest.warns(UserWarning, match="saved at another point of training"):
        load_plan_policy(path)


@pytest.mark.slow
def test_rl_zoos_frame_stack_is_read_from_its_config(tmp_path):
    model = small_model(VecFrameStack(VecNormalize(make_sb3_env(4, seed=0)), 3), 32)
    path = saved(model, tmp_path, f"{ZOO}.zip", f"{ZOO}/vecnormalize.pkl")
    config = collections.OrderedDict(frame_stack=3, normalize=True, policy="MlpPolicy")
    (tmp_path / ZOO / "config.yml").write_text(yaml.dump(config))
    assert err(path) == err(model)
    (tmp_path / ZOO / "config.yml").write_text(yaml.dump(config | {"env_wrapper": ["my.Wrapper"]}))
    with pytest.warns(UserWarning, match="RL Zoo's env_wrapper"):
        load_plan_policy(path)


@pytest.mark.slow
def test_statistics_go_outside_the_wrappers_that_are_given(tmp_path):
    model = small_model(VecNormalize(make_vec_env(ZOO, 2, seed=0, wrapper_class=flipped)), 16)
    path = saved(model, tmp_path)
    assert err(path, wrap=flipped) == err(model)
    with pytest.raises(ValueError, match="shown other observations"):
        err(path)


@pytest.mark.slow
def test_missing_statistics_are_refused_until_they_are_given(tmp_path, scaled):
    path = saved(scaled, tmp_path, statistics="elsewhere.pkl")
    for policy in (path, PPO.load(path, device="cpu")):
        with pytest.raises(ValueError, match=r"trained under VecNormalize.*pass wrap="):
            err(policy)
        given = err(policy, wrap=lambda env: VecNormalize.load(tmp_path / "elsewhere.pkl", env))
        assert given == err(scaled)
    with pytest.warns(UserWarning, match="trained under VecNormalize, and its env has none"):
        load_plan_policy(PPO.load(path, make_sb3_env(4), "cpu"))


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_a_wrap_that_leaves_out_vec_normalize_is_refused(tmp_path, algorithm):
    venv = VecNormalize(VecFrameStack(make_sb3_env(4, seed=0), 2))
    size = {"buffer_size": 64} if algorithm is DQN else {"n_steps": 8, "batch_size": 32}
    model = algorithm("MlpPolicy", venv, seed=0, device="cpu", **size).learn(32)
    path = saved(model, tmp_path)
    for policy in (model, path):
        with pytest.raises(ValueError, match="under VecNormalize, and wrap= leaves that out"):
            err(policy, wrap=lambda env: VecFrameStack(env, 2))

    def wrap(env):
        return VecNormalize.load(tmp_path / "vecnormalize.pkl", VecFrameStack(env, 2))

    assert err(path, wrap=wrap) == err(model)


@pytest.mark.slow
def test_an_off_policy_model_needs_its_statistics_too(tmp_path):
    venv = VecNormalize(make_sb3_env(4, seed=0))
    model = scrambled(DQN("MlpPolicy", venv, buffer_size=64, seed=0, device="cpu").learn(32))
    with pytest.raises(ValueError, match=r"vecnormalize\.pkl"):
        err(saved(model, tmp_path, statistics=None))
    assert err(saved(model, tmp_path)) == err(model)


@pytest.mark.parametrize(
    "wrap",
    [
        flipped,
        gym.wrappers.NormalizeObservation,
        lambda env: gym.wrappers.FrameStackObservation(env, 2),
        lambda env: gym.wrappers.TransformObservation(env, np.flip, env.observation_space),
    ],
)
@pytest.mark.slow
def test_a_zip_that_was_shown_other_observations_is_refused(tmp_path, wrap):
    with pytest.raises(ValueError, match="pass wrap="):
        err(saved(small_model(wrap(gym.make(ZOO)), 8), tmp_path, statistics=None))


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: VecNormalize(env, norm_obs=False)])
@pytest.mark.slow
def test_a_plain_model_ignores_anothers_statistics_and_keeps_its_identity(tmp_path, scaled, wrap):
    model = small_model(wrap(make_sb3_env(4, seed=0)), 32)
    saved(scaled, tmp_path, "other.zip")
    path = saved(model, tmp_path, statistics=None)
    weights = b"".join(tensor.numpy().tobytes() for tensor in model.policy.state_dict().values())
    assert (
        load_plan_policy(path).identity() == f"sb3 model {hashlib.sha256(weights).hexdigest()[:16]}"
    )
    assert err(path) == err(model)


def test_other_statistics_make_another_policy():
    model = small_model(venv := VecNormalize(make_sb3_env(4, seed=0)))
    before = load_plan_policy(model).identity()
    venv.reset()
    assert load_plan_policy(model).identity() != before


@pytest.mark.parametrize("name", ["vecnormalize.pkl", "model/config.yml"])
def test_a_broken_file_is_named(tmp_path, scaled, name):
    path = saved(scaled, tmp_path)
    (tmp_path / "model").mkdir()
    (tmp_path / name).write_text("[cut short")
    with pytest.raises(ValueError, match=f"{name} is not a"):
        err(path)
