import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_support import scrambled
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize

from recov_env import evaluate, make_sb3_env

pytestmark = pytest.mark.filterwarnings("ignore:small sample")

EPISODES = 100


def err_by_hand(model, scale=lambda obs: obs):
    env = gym.make("ToolRecovery-v0", split="test").unwrapped
    regrets = []
    for episode in range(EPISODES):
        obs, info = env.reset(seed=0, options={"episode": episode})
        state = None
        while "outcome" not in info:
            masks = {"action_masks": env.action_masks()} if isinstance(model, MaskablePPO) else {}
            action, state = model.predict(scale(obs), state, deterministic=True, **masks)
            obs, _, _, _, info = env.step(action)
        regrets.append(info["episode_regret"])
    return np.mean(regrets)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN, MaskablePPO, RecurrentPPO])
def test_a_model_and_its_file_act_as_in_a_plain_loop(tmp_path, algorithm):
    kind, sizes = "MlpPolicy", {"buffer_size": 10} if algorithm is DQN else {}
    if algorithm is RecurrentPPO:
        kind, sizes = (
            "MlpLstmPolicy",
            {"policy_kwargs": {"lstm_hidden_size": 8, "n_lstm_layers": 2}},
        )
    model = scrambled(algorithm(kind, make_sb3_env(1), seed=0, device="cpu", **sizes))
    model.save(tmp_path / "model.zip")
    expected = pytest.approx(err_by_hand(model))
    assert evaluate(model, episodes=EPISODES).err == expected
    assert evaluate(tmp_path / "model.zip", episodes=EPISODES).err == expected


def test_a_model_sees_observations_scaled_as_in_training():
    venv = VecNormalize(make_sb3_env(64, seed=0))
    model = scrambled(PPO("MlpPolicy", venv, n_steps=2, seed=0, device="cpu").learn(128))
    expected = err_by_hand(model, venv.normalize_obs)
    assert evaluate(model, episodes=EPISODES).err == pytest.approx(expected)
    assert expected != err_by_hand(model)


def test_a_model_for_another_env_is_refused():
    with pytest.raises(ValueError, match="not for ToolRecovery-v0"):
        evaluate(PPO("MlpPolicy", "CartPole-v1", device="cpu"))
