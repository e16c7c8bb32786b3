import json

import pytest
from stable_baselines3 import PPO
from support import CHECKED_WRITE, READ, ROOT, one_task

from recov_env import evaluate
from recov_env.training.sb3.recipe import DEFAULT_RECIPE, Recipe
from recov_env.training.sb3.training import train

NAMES = ("ppo", "ppo_regret", "maskable_ppo", "dqn", "a2c")
RECIPES = [ROOT / "baselines" / f"{name}.yaml" for name in NAMES]
TASKS = one_task(READ, CHECKED_WRITE)


@pytest.fixture
def task_file(tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps(TASKS))
    return tmp_path / "tasks.json"


def test_the_default_recipe_is_the_published_one():
    assert Recipe.read(DEFAULT_RECIPE) == Recipe.read(ROOT / "baselines/ppo.yaml")
    assert {Recipe.read(path).algorithm for path in RECIPES} == {"PPO", "MaskablePPO", "DQN", "A2C"}


@pytest.mark.slow
@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_every_recipe_learns(recov, tmp_path, task_file, path):
    out = tmp_path / "run"
    steps = 250_000 if path.stem == "a2c" else 60_000  # A2C uses each rollout only once
    status, printed, _ = recov(
        "train", path, "--steps", steps, "--tasks", task_file, "--out", out, "--json"
    )
    trained = evaluate(out / "model.zip", tasks=task_file, exact=True)
    assert status == 0
    assert json.loads(printed)["reports"][0]["err"] == pytest.approx(trained.err)
    assert (
        trained.err < evaluate(out / "checkpoints/000000000.zip", tasks=task_file, exact=True).err
    )
    assert (out / "curve.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
def test_an_interrupted_run_resumes_and_a_finished_one_trains_no_more(tmp_path, algorithm):
    sizes = {"n_steps": 16} if algorithm == "PPO" else {"train_freq": 16, "buffer_size": 1000}
    recipe = Recipe(algorithm=algorithm, steps=700, n_envs=8, anneal=True, hyperparameters=sizes)
    seen = []

    def run(stop_at=None):
        def progress(done, total, err):
            seen.append(done)
            if done == stop_at:
                raise KeyboardInterrupt

        seen.clear()
        return train(recipe, 0, {"tasks": TASKS}, tmp_path, progress=progress)[1]

    with pytest.raises(KeyboardInterrupt):
        run(stop_at=384)
    reports = run()
    assert (seen[0], seen[-1]) == (384, 640)
    assert run() == reports
    assert seen == []


@pytest.mark.slow
def test_one_gamma_serves_the_env_and_the_learner(recov, tmp_path, task_file):
    recov.ok("train", "--steps", 1, "--gamma", 0.9, "--tasks", task_file, "--out", tmp_path)
    assert PPO.load(tmp_path / "model.zip", device="cpu").gamma == 0.9
    assert json.loads((tmp_path / "result.json").read_text())[0]["settings"]["gamma"] == 0.9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algorithm: SAC", "'PPO', 'MaskablePPO', 'DQN' or 'A2C', not 'SAC'"),
        ("algorithm: PPO\nhyperparameters: {n_step: 8}", "did you mean 'n_steps'"),
        ("algorithm: PPO\nhyperparameters: {gamma: 0.9}", "set for the whole run"),
        ("algorithm: PPO\nhyperparameters: {batch_size: 1}", "PPO refuses the hyperparameters"),
        ("algorithm: PPO\nsteps: 1\nsteps: 2", "'steps' is given twice"),
        ("algorithm: PPO\nsteps: [", "line 2: not valid YAML"),
    ],
)
def test_a_bad_recipe_is_named_and_leaves_no_folder(recov, tmp_path, text, message):
    (tmp_path / "recipe.yaml").write_text(text)
    status, _, error = recov("train", tmp_path / "recipe.yaml", "--out", tmp_path / "run")
    assert status == 2
    assert message in error
    assert not (tmp_path / "run").exists()
