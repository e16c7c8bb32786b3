"""A stored run is never returned for a policy that has changed."""

import json
import random

import pytest
from support import SET, one_task

from recov_env import Action, describe, evaluate

pytestmark = pytest.mark.filterwarnings("ignore:small sample")

CHANGED = "does not come out as it is stored"
FROM_HELPER = "import helper\ndef policy(obs):\n    return helper.ACTION\n"
LAZILY = "def policy(obs):\n    import helper\n    return helper.ACTION\n"
FROM_PACKAGE = "from lib.rules import ACTION\ndef policy(obs):\n    return ACTION\n"


def numeric(setting):
    return lambda obs: Action.GIVE_UP if setting["quits"] else Action.CALL


def in_text(setting):
    return lambda messages, tools: {"name": "give_up" if setting["quits"] else "wait"}


@pytest.mark.parametrize("make", [numeric, in_text])
def test_a_change_that_no_fingerprint_sees_is_refused(make, tmp_path):
    policy = make(setting := {"quits": False})
    first = evaluate(policy, episodes=5, out=tmp_path)
    assert evaluate(policy, episodes=5, out=tmp_path) == first
    setting["quits"] = True
    with pytest.raises(ValueError, match=CHANGED):
        evaluate(policy, episodes=5, out=tmp_path)
    assert json.loads((tmp_path / "result.json").read_text()) == [first.to_dict()]
    assert evaluate(policy, episodes=5, out=tmp_path, resume=True) == first


def test_a_change_that_shows_in_few_episodes_is_refused(tmp_path):
    setting = {"quits": False}

    def policy(obs):
        now = describe(obs)
        if setting["quits"] and now.primary.error == "gone":
            return Action.GIVE_UP
        return Action.CALL if now.calls_left else Action.FINISH

    arguments = {"episodes": 300, "noise": {"gone": 0.002}, "out": tmp_path}
    assert 0 < evaluate(policy, **arguments).exposure < 0.03
    setting["quits"] = True
    with pytest.raises(ValueError, match=CHANGED):
        evaluate(policy, **arguments)


def written(folder, policy, helper, action):
    (folder / helper).parent.mkdir(parents=True, exist_ok=True)
    (folder / helper).write_text(f"ACTION = {action}\n")
    (folder / "p.py").write_text(policy)
    return folder / "p.py"


@pytest.mark.parametrize(
    ("policy", "helper"),
    [(FROM_HELPER, "helper.py"), (LAZILY, "helper.py"), (FROM_PACKAGE, "lib/rules.py")],
)
def test_each_file_has_its_own_helper(recov, tmp_path, policy, helper):
    files = [written(tmp_path / f"v{action}", policy, helper, action) for action in (6, 7)]
    status, printed, _ = recov("eval", *files, files[0], "--episodes", 2, "--json")
    outcomes = [max(r["outcomes"], key=r["outcomes"].get) for r in json.loads(printed)]
    assert (status, outcomes) == (0, ["false_claim", "quit", "false_claim"])


@pytest.mark.parametrize(
    "command", [("eval",), ("law", "--tasks", "diagnostic", "--noise", 0.5, "--fault", "mixed")]
)
def test_an_edited_helper_is_read_again(recov, tmp_path, command):
    path = written(tmp_path, FROM_HELPER, "helper.py", 0)
    command = (*command, path, "--episodes", 3, "--out", tmp_path / "run")
    assert [recov(*command)[0] for _ in range(2)] == [0, 0]
    written(tmp_path, FROM_HELPER, "helper.py", 7)
    status, _, error = recov(*command)
    assert (status, CHANGED in error, recov(*command, "--resume")[0]) == (2, True, 0)


@pytest.mark.parametrize("tasks", ["diagnostic", one_task(SET)])
@pytest.mark.parametrize("share", [0.5, 0.02])
def test_exact_refuses_a_policy_that_samples(tasks, share):
    rng = random.Random(0)
    with pytest.raises(ValueError, match="gave two actions for one"):
        evaluate(lambda obs: 2 * (rng.random() < share), tasks=tasks, exact=True)


def test_exact_refuses_memory_in_a_closure():
    turns = iter(range(10**9))
    with pytest.raises(ValueError, match="gave two actions for one"):
        evaluate(lambda obs: next(turns) % 2 * 2, tasks=one_task(SET), exact=True)
