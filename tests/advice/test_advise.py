import json

import gymnasium as gym
import pytest
from support import SET, one_task

from recov_env import Action, describe, evaluate
from recov_env.advice.plans import wording
from recov_env.advice.plans.playbook import Trouble, distil
from recov_env.core.fault_kinds import Event
from recov_env.core.plans.world import ToolState
from recov_env.envs.settings import Settings
from recov_env.policies.builtin import Scripted


@pytest.fixture(scope="module")
def distilled():
    return distil(Settings.of(split="test"))


@pytest.mark.slow
def test_the_playbook_is_short_and_near_the_oracle(distilled):
    playbook, report = distilled
    assert len(wording.rules(playbook, 1)) <= 20
    assert report.exact
    assert 0 < report.err <= 0.03
    asked_every_time = evaluate(lambda obs: playbook(describe(obs), 0)[0], episodes=500)
    is_local = evaluate(Scripted("", playbook, is_local=True), episodes=500)
    assert asked_every_time.err == is_local.err


def test_the_printed_moves_are_the_ones_that_it_makes(distilled):
    playbook, _ = distilled
    noise = {"outage": 1, "outage_waits": [0, 0, 0, 0, 1]}
    env = gym.make("ToolRecovery-v0", tasks=one_task(SET), noise=noise, budget=20)
    env.reset(seed=0)
    obs, _, ended, _, _ = env.step(Action.CALL)
    made = []
    while not ended:
        made.append(playbook(describe(obs), 0)[0])
        obs, _, ended, _, _ = env.step(made[-1])
    assert made == list(
        wording.actions_until_the_end(playbook, Trouble(ToolState(Event.OUTAGE), False))
    )


def test_the_advice_follows_the_profile():
    def on_outage(waits):
        noise = {"outage": 0.3, "outage_waits": waits}
        playbook, _ = distil(Settings.of(tasks=one_task(SET), noise=noise, budget=9))
        return next(rule for rule in wording.rules(playbook, 5) if "503" in rule)

    assert on_outage([0, 0, 1, 0, 0]).startswith("On 500, 502 or 503: wait 10 s, retry")
    assert on_outage([0, 0, 0, 0, 1]).startswith("On 500, 502 or 503: give up.")


def test_the_command_sets_the_present_setting_beside_it(recov):
    task = Settings.of().tasks[0]
    out = recov.ok("advise", "--task", task.id, "--retry-waits", "0,0,0", "--json")
    found = json.loads(out)
    retry = evaluate("retry", tasks=[task], split="all", exact=True)
    assert found["current"]["err"] == pytest.approx(retry.err)
    assert found["playbook"]["err"] < retry.err / 5
    assert "seconds such as" in recov("advise", "--retry-waits", "soon")[2]


@pytest.mark.slow
def test_it_says_when_the_built_in_playbook_does_better(recov):
    def beaten(*options):
        found = json.loads(recov.ok("advise", *options, "--json"))
        is_said = any("does better than these rules" in note for note in found["notes"])
        assert is_said == (found["built_in"]["err"] < found["playbook"]["err"])
        return is_said

    # One rule must serve all the reads, of which only half are worth making again.
    tasks = Settings.of().tasks
    reads = sorted({step.tool for task in tasks for step in task.steps if step.effect == "read"})
    noise = {"stale": 0.001, "flagged": 0, "tools": {name: {"stale": 0.2} for name in reads[::2]}}
    assert beaten("--noise", json.dumps(noise))
    assert not beaten("--task", tasks[0].id)
