import subprocess
import sys

import gymnasium as gym
import pytest
from PIL import Image
from sb3_support import err_in_wrappers, small_model
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv
from support import ROOT, wandb_history, wandb_records

from recov_env import RegretCallback, evaluate, make_sb3_env

pytestmark = pytest.mark.filterwarnings("ignore:small sample")


@pytest.mark.slow
def test_a_users_own_script_gets_curves_in_wandb_and_as_a_picture(tmp_path):
    command = [sys.executable, ROOT / "baselines/plain_sb3.py", "30000"]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True, stdin=subprocess.DEVNULL
    )
    out = tmp_path / "runs/plain-sb3"
    history = wandb_history(out)
    axes = {r.metric.name: r.metric.step_metric for r in wandb_records(out) if r.HasField("metric")}
    assert [row["env_steps"] for row in history] == [0, 8192, 16384, 24576, 32768]
    assert history[-1]["eval/err"] < history[0]["eval/err"]
    for name in ("eval/err", "eval/rr", "eval/es", "eval/return", "train/return"):
        assert name in history[-1]
        assert axes[name] == "env_steps"
    assert "wandb sync" in done.stderr
    with Image.open(out / "curve.png") as picture:
        assert picture.width > 800


def test_it_measures_the_test_split_under_the_training_settings():
    model = A2C("MlpPolicy", gym.make("ToolRecovery-v0", noise=0.1, harm=2), seed=0, device="cpu")
    callback = RegretCallback(every=100, episodes=200, wandb=False)
    model.learn(200, callback)
    assert [point["env_steps"] for point in callback.curve] == [0, 100, 200]
    assert callback.curve[-1]["err"] == evaluate(model, episodes=200, noise=0.1, harm=2).err


def test_it_refuses_another_env():
    with pytest.raises(ValueError, match="trains on one of ToolRecovery-v0"):
        PPO("MlpPolicy", "CartPole-v1", device="cpu").learn(1, RegretCallback(wandb=False))


def last_err(model, episodes=12, **arguments):
    callback = RegretCallback(every=10**6, episodes=episodes, wandb=False, **arguments)
    model.learn(8, callback)
    return callback.curve[-1]["err"]


def stacked(env):
    return gym.wrappers.FrameStackObservation(env, 2)


@pytest.mark.slow
def test_it_measures_through_the_training_envs_wrappers_or_those_given():
    model = small_model(stacked(gym.make("ToolRecovery-v0")))
    assert last_err(model) == pytest.approx(err_in_wrappers(model, 12, stacked))

    def cut_short(env):
        return gym.wrappers.TimeLimit(stacked(env), 1)

    assert last_err(model, wrap=cut_short) == pytest.approx(err_in_wrappers(model, 12, cut_short))


def envs_with(name, *values):
    return DummyVecEnv([lambda v=v: gym.make("ToolRecovery-v0", **{name: v}) for v in values])


def test_envs_of_mixed_noise_each_get_their_share_of_the_episodes():
    model = small_model(envs_with("noise", 0.0, 0.9, 0.0))
    measured = last_err(model, 30)

    def total(noise, episodes):
        return episodes * evaluate(model, noise=noise, episodes=episodes).err

    assert 30 * measured == pytest.approx(total(0.0, 20) + total(0.9, 30) - total(0.9, 20))


def test_envs_of_mixed_payoffs_are_refused():
    with pytest.raises(ValueError, match="differ in harm"):
        last_err(small_model(envs_with("harm", 1, 2)))


class Does(BaseCallback):
    def __init__(self, hook, action):
        super().__init__()
        setattr(self, hook, lambda: action(self) or True)

    def _on_step(self):
        return True


def test_it_follows_a_curriculum():
    model = small_model(make_sb3_env(2, noise=0))
    callback = RegretCallback(every=10**6, episodes=30, wandb=False)
    harder = Does("_on_rollout_end", lambda self: self.training_env.set_attr("noise", 0.9))
    model.learn(16, [callback, harder])
    assert callback.curve[-1]["err"] == evaluate(model, noise=0.9, episodes=30).err


def test_it_tells_of_a_change_that_sb3_left_on_a_wrapper():
    venv = make_vec_env("ToolRecovery-v0", 2)
    venv.set_attr("noise", 0.9)
    with pytest.raises(ValueError, match=r"env_method\('set_wrapper_attr', 'noise'"):
        last_err(small_model(venv))


def interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.slow
@pytest.mark.parametrize("hook", ["_on_step", "_on_training_start"])
def test_an_interrupted_run_is_closed_as_failed_and_the_next_gets_its_own(tmp_path, hook):
    import wandb

    model = small_model(make_sb3_env(2))
    first, second = (RegretCallback(episodes=10, out=tmp_path / name) for name in "ab")
    with pytest.raises(KeyboardInterrupt):
        model.learn(32, [first, CheckpointCallback(1, tmp_path), Does(hook, interrupt)])
    if hook == "_on_step":
        assert wandb.run is None
        assert "train" not in vars(PPO.load(tmp_path / "rl_model_2_steps.zip", device="cpu"))
    model.learn(16, second)
    assert wandb.run is None
    assert "train" not in vars(model)
    for name, code in (("a", 1), ("b", 0)):
        exits = [r.exit.exit_code for r in wandb_records(tmp_path / name) if r.HasField("exit")]
        assert exits == [code]
    assert [row["env_steps"] for row in wandb_history(tmp_path / "b")] == [0, 16]


@pytest.mark.slow
def test_an_interruption_leaves_the_users_own_run_open(tmp_path):
    import wandb

    with wandb.init(dir=tmp_path, mode="offline") as run:
        with pytest.raises(KeyboardInterrupt):
            small_model(make_sb3_env(2)).learn(
                16, [RegretCallback(episodes=10), Does("_on_step", interrupt)]
            )
        assert wandb.run is run
