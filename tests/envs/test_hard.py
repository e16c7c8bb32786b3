import copy
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support import SET, one_task

from recov_env import Action, compare, evaluate, generate_tasks, make_sb3_env
from recov_env.core.plans import raw
from recov_env.policies.builtin import Scripted, playbook
from recov_env.reporting.report_data import gather

pytestmark = pytest.mark.filterwarnings("ignore:small sample")

HARD = "ToolRecoveryHard-v0"
FEW = generate_tasks(4, steps=(2, 3)) + generate_tasks(4, split="test", steps=(2, 3))
SHOWN = {name: index for index, name in enumerate(raw.FIELDS)}


def reflex(obs):
    """A function of the raw observation."""
    if obs[SHOWN["all_done"]]:
        return Action.FINISH
    if obs[SHOWN["result"]] or obs[SHOWN["event.timeout"]]:
        return Action.VERIFY
    return Action.WAIT if obs[SHOWN["event.outage"]] else Action.CALL


def header(folder):
    settings = json.loads((folder / "run.json").read_text())["settings"]
    return settings["env_id"], settings["observation"]


def model_on(venv):
    from stable_baselines3 import PPO

    return PPO("MlpPolicy", venv, n_steps=4, batch_size=8, n_epochs=1, seed=0).learn(8)


@pytest.mark.slow
def test_the_three_forms_play_the_same_episodes_of_varied():
    single, plain = gym.make(HARD), gym.make("ToolRecovery-v0", tasks="varied", observation="raw")
    vector = gym.make_vec(HARD, 1, autoreset_mode="SameStep")
    sb3 = make_sb3_env(1, seed=4, env_id=HARD)
    obs, info = single.reset(seed=4)
    assert info["task"].startswith("varied-train")
    shown = [plain.reset(seed=4)[0], vector.reset(seed=4)[0][0], sb3.reset()[0]]
    for _ in range(100):
        np.testing.assert_array_equal(shown, [obs] * 3)
        action = np.array([reflex(obs)])
        (obs, _, ended, _, _), other = single.step(action[0]), plain.step(action[0])[0]
        if ended:
            obs, other = single.reset()[0], plain.reset()[0]
        shown = [other, vector.step(action)[0][0], sb3.step(action)[0][0]]


@pytest.mark.parametrize("arguments", [{}, {"observation": "full"}, {"regret": False}])
def test_it_passes_the_checker_and_survives_copying(arguments):
    env = gym.make(HARD, tasks=FEW, **arguments).unwrapped
    check_env(env, skip_render_check=True)
    env.reset(seed=1)
    twins = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    np.testing.assert_equal([twin.step(0) for twin in twins], [env.step(0)] * 2)


def test_without_regret_the_episodes_are_the_same_and_nothing_is_solved():
    scored, quick = (
        gym.make(HARD, tasks=FEW, regret=each, render_mode="ansi").unwrapped
        for each in (True, False)
    )
    for seed in range(20):
        (obs, _), _ = scored.reset(seed=seed), quick.reset(seed=seed)
        ended = False
        while not ended:
            np.testing.assert_array_equal(quick.action_masks(), scored.action_masks())
            (*turn, info), (*same, fewer) = scored.step(reflex(obs)), quick.step(reflex(obs))
            np.testing.assert_equal(turn, same)
            assert fewer == {key: value for key, value in info.items() if "regret" not in key}
            obs, _, ended, _ = turn
    assert "regret" in scored.render()
    assert "regret" not in quick.render()
    assert quick.settings.engine.tables.values.size == 0
    quick.reset()
    with pytest.raises(ValueError, match="with regret=False there is no oracle"):
        quick.q_values()


def test_without_regret_a_task_may_be_too_large_to_solve():
    envs = gym.make_vec("ToolRecovery-v0", 2, tasks=one_task(*[SET] * 500), noise=0, regret=False)
    envs.reset(seed=0)
    for _ in range(500):
        envs.step([0, 0])
    assert envs.step([6, 6])[4]["is_success"].all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gym.make("ToolRecovery-v0", regret=False, reward="regret"), "needs the oracle"),
        (lambda: gym.make("ToolRecovery-v0", regret=False, budget=10**7), "above the limit"),
        (lambda: gym.make("ToolRecovery-v0", observation="all"), "observation"),
        (lambda: gym.make("ToolRecoveryChat-v0", observation="raw"), "not for chat"),
        (lambda: gym.make("ToolRecoveryChat-v0", regret=False), "not for chat"),
        (lambda: evaluate("retry", regret=False), "an evaluation needs the oracle"),
        (lambda: evaluate("retry", env_id="ToolRecoveryChat-v0"), "env_id .*ToolRecoveryHard-v0"),
    ],
)
def test_arguments_that_cannot_work_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_curriculum_changes_the_tasks_and_keeps_the_observation():
    envs = gym.make_vec(HARD, 8, tasks=FEW, regret=False)
    envs.reset(seed=0)
    envs.tasks = generate_tasks(3, seed=9, steps=(12, 12))
    with pytest.raises(ValueError, match="cannot hold task"):
        envs.tasks = generate_tasks(1, steps=(13, 13))
    with pytest.raises(AttributeError, match="observation cannot change"):
        envs.observation = "full"
    envs.step(np.full(8, Action.GIVE_UP))
    obs, *_, info = envs.step(np.zeros(8, int))
    assert all(task.startswith("varied-train-9") for task in info["task"])
    assert (obs[:, SHOWN["steps_left"]] == 4 / (4 + 12)).all()


@pytest.mark.parametrize("policy", ["playbook", "backoff"])
@pytest.mark.parametrize("how", [{"episodes": 200}, {"exact": True}])
def test_built_ins_play_it_as_they_play_any_suite(policy, how):
    assert evaluate(policy, env_id=HARD, tasks=FEW, **how) == evaluate(policy, tasks=FEW, **how)


@pytest.mark.slow
def test_the_playbook_is_asked_about_all_that_it_tells_apart():
    asked_always = Scripted("playbook", lambda now, _: (playbook(now), 0))
    tasks = generate_tasks(12, split="test", steps=(2, 4))
    assert evaluate("playbook", tasks=tasks, exact=True) == evaluate(
        asked_always, tasks=tasks, exact=True
    )


def test_exact_evaluation_of_a_raw_policy_is_its_expectation():
    """What was shown last is part of the state: without it, this policy would only ever call."""
    exact = evaluate(reflex, env_id=HARD, tasks=FEW, exact=True)
    sampled = evaluate(reflex, env_id=HARD, tasks=FEW, episodes=4000)
    assert sampled.err_ci[0] < exact.err < sampled.err_ci[1]
    assert sampled.tsr_ci[0] < exact.tsr < sampled.tsr_ci[1]
    assert exact.err == pytest.approx(exact.err_rollout, abs=1e-12)
    assert exact.tsr > 0.1


@pytest.mark.slow
def test_runs_record_the_env_and_are_ranked_together(recov, tmp_path):
    command = "eval", "playbook", "--episodes", 100, "--out", tmp_path / "hard"
    assert recov(*command, "--env-id", HARD)[0] == 0
    evaluate("retry", tasks="varied", observation="full", episodes=100, out=tmp_path / "full")
    assert header(tmp_path / "hard") == (HARD, "raw")
    assert header(tmp_path / "full") == ("ToolRecovery-v0", "full")
    (board,) = gather([tmp_path / "hard", tmp_path / "full"]).boards
    assert board.title == "varied, 256 held-out tasks, their own noise"
    status, _, error = recov(*command, "--env-id", HARD, "--observation", "full")
    assert (status, "observation is 'raw' there and 'full' here" in error) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("view", ["summary", "full", "raw"])
def test_a_model_gets_its_own_observation_and_no_other(view, tmp_path):
    model = model_on(make_sb3_env(2, 0, tasks=FEW, observation=view, regret=False))
    model.save(path := tmp_path / "model.zip")
    asked = evaluate(model, tasks=FEW, observation=view, episodes=100)
    for policy in (model, path):
        assert compare(evaluate(policy, tasks=FEW, episodes=100), asked).err == 0
        other = {"observation": "summary"} if view == "raw" else {"env_id": HARD}
        with pytest.raises(ValueError, match=f"pass observation='{view}'"):
            evaluate(policy, tasks=FEW, out=tmp_path / "run", **other)
    assert not (tmp_path / "run").exists()
    evaluate(path, tasks=FEW, episodes=100, workers=2 if view == "raw" else 1, out=tmp_path / "run")
    assert header(tmp_path / "run") == ("ToolRecovery-v0", view)


@pytest.mark.slow
def test_a_frame_stack_on_it_is_measured_but_not_exactly(tmp_path):
    from stable_baselines3.common.vec_env import VecFrameStack

    def stacked(env):
        return VecFrameStack(env, 3)

    model = model_on(stacked(make_sb3_env(2, 0, env_id=HARD, tasks=FEW, regret=False)))
    model.save(path := tmp_path / "model.zip")
    saved = evaluate(path, env_id=HARD, tasks=FEW, wrap=stacked, episodes=100)
    assert evaluate(model, tasks=FEW, episodes=100).err == saved.err
    with pytest.raises(ValueError, match="pass observation='raw'"):
        evaluate(path, tasks=FEW, wrap=stacked)
    with pytest.raises(ValueError, match="has memory"):
        evaluate(model, tasks=FEW, exact=True)


@pytest.mark.slow
def test_a_recipe_or_an_option_names_it_for_training(recov, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "few.jsonl").write_text("\n".join(map(json.dumps, FEW)))
    recipe = "algorithm: PPO\nsteps: 8\nn_envs: 2\nhyperparameters: {n_steps: 4, batch_size: 8}\n"
    (tmp_path / "plain.yaml").write_text(recipe)
    (tmp_path / "hard.yaml").write_text(f"{recipe}env_id: {HARD}\n")

    def folder(*arguments):
        status, printed, error = recov("train", *arguments, "--tasks", "few.jsonl", "--json")
        assert status == 0, error
        return tmp_path / json.loads(printed)["out"]

    hard, full = folder("hard.yaml"), folder("hard.yaml", "--observation", "full")
    assert (header(hard), header(full)) == ((HARD, "raw"), (HARD, "full"))
    assert folder("plain.yaml", "--env-id", HARD) == hard != folder("plain.yaml")
    status, _, error = recov("eval", hard, full, "--tasks", "few.jsonl")
    assert (status, "trained on different observations" in error) == (2, True)
    assert recov("eval", hard, "playbook", "--tasks", "few.jsonl", "--exact")[0] == 0
