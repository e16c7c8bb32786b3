import itertools
import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo import test as checks

from recov_env import pipeline_v0
from recov_env.studies.pipeline import regrounding
from recov_env.studies.pipeline.regrounding import Conditions
from recov_env.studies.pipeline.stages import BLANK, blanked

FORMS = {
    "text": pipeline_v0,
    "decision": SimpleNamespace(
        env=pipeline_v0.decision_env, parallel_env=pipeline_v0.parallel_decision_env
    ),
}
ITEM = [{"question": "Zebras number 12 and gain 5. How many?", "answer": 17}]


# PettingZoo would rather have spaces that are no Dict or text, and names like player_0.
@pytest.mark.filterwarnings(
    "ignore:.* probably should be", "ignore:We recommend agents", "ignore:Observation is not a N"
)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_pettingzoos_own_checks(form):
    checks.api_test(form.env(max_cycles=3), num_cycles=20)
    checks.seed_test(form.env)
    checks.max_cycles_test(form)
    checks.parallel_api_test(form.parallel_env(max_cycles=9), num_cycles=20)
    checks.parallel_seed_test(form.parallel_env)


def prompts(messages=("take 12 and 5", "b", "c", "17"), **options):
    env = pipeline_v0.env(items=ITEM, **options)
    env.reset(seed=0)
    seen = {}
    for message in messages:
        others = [
            env.observe(agent)["text"] for agent in env.agents if agent != env.agent_selection
        ]
        assert not any(others)
        seen[env.agent_selection] = env.last()[0]["text"]
        env.step(message)
    return seen, env


@pytest.mark.parametrize(
    ("grounded", "expected"),
    [(0, []), (2, ["solver", "inspector"]), (["reporter"], ["reporter"])],
)
def test_only_grounded_stages_see_the_problem(grounded, expected):
    seen, env = prompts(grounded=grounded)
    assert [stage for stage, text in seen.items() if "Zebras" in text] == ["planner", *expected]
    assert "take 18 and 5" in seen["solver"]
    assert "take" not in seen["inspector"]
    assert set(env.rewards.values()) == {1}
    assert env.infos["planner"]["corrupted"]


def test_a_blind_stage_sees_the_same_whatever_the_problem():
    def seen_by_the_solver(item):
        env = pipeline_v0.env(fault=None)
        env.reset(seed=0, options={"item": item})
        env.step("a plan")
        return pickle.dumps(env.last())

    assert seen_by_the_solver(0) == seen_by_the_solver(1)


def test_history_three_stages_the_direct_call_and_ones_own():
    assert "take 18 and 5" in prompts(history=True)[0]["reporter"]
    assert list(prompts("abc", stages=3)[0]) == ["planner", "solver", "reporter"]
    assert prompts(["17"], stages=1)[1].rewards == {"direct": 1}
    stages = [{"name": "a", "prompt": "Think."}, {"name": "b", "prompt": "Say {it}."}]
    seen, _ = prompts(["hi", ""], stages=stages, fault=lambda message, question: message.upper())
    assert seen["b"] == "From the a:\nHI\n\nSay {it}."


@given(st.text(st.characters(codec="utf-8")), st.floats(0, 1), st.floats(0, 1))
def test_blanking_keeps_the_slots_and_is_nested(text, one, other):
    fewer, more = (blanked(text, share, 0).split() for share in sorted((one, other)))
    assert len(fewer) == len(more) == len(text.split())
    assert all(
        a in (BLANK, b) and b in (BLANK, c)
        for a, b, c in zip(fewer, more, text.split(), strict=True)
    )
    assert (blanked(text, 1, 0), set(blanked(text, 0, 0).split()) - {BLANK}) == (text, set())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grounded": 4}, "from 0 to 3"),
        ({"grounded": ["solvr"]}, "did you mean 'solver'"),
        ({"visible": 2}, "visible must"),
        ({"stages": 2}, "4, 3, 1"),
        ({"fault": "typo"}, "'quantity'"),
    ],
)
def test_bad_options_name_the_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        pipeline_v0.env(**options)


def worlds(conditions):
    """Every hidden world, with its chance: the fault, each stage's alarm draw, and what it sees."""
    ifs = regrounding.ALARM_IF_SOUND, regrounding.ALARM_IF_FAULTY
    alarms = {(1, 1): ifs[0], (0, 1): ifs[1] - ifs[0], (0, 0): 1 - ifs[1]}  # if sound, if faulty
    draws = [
        [((alarm, sees), a * s) for alarm, a in alarms.items() for sees, s in ((1, v), (0, 1 - v))]
        for v in conditions.visible
    ]
    for faulty, chance in ((1, conditions.fault_rate), (0, 1 - conditions.fault_rate)):
        for stages in itertools.product(*draws):
            yield faulty, [draw for draw, _ in stages], chance * math.prod(p for _, p in stages)


def best_total(conditions, group, stage=0, left=None):
    """Tries each choice on each set of worlds that look alike. It keeps no belief."""
    if stage == len(conditions.visible):
        return sum(chance for faulty, _, chance in group if not faulty)
    left, price, total = conditions.budget if left is None else left, conditions.tokens[stage], 0.0
    for alarm in (0, 1):
        alike = [world for world in group if world[1][stage][0][world[0]] == alarm]
        values = [best_total(conditions, alike, stage + 1, left)]
        if price <= left:
            found = [(0, draws, p) for faulty, draws, p in alike if faulty and draws[stage][1]]
            missed = [world for world in alike if not (world[0] and world[1][stage][1])]
            paid = regrounding.TOKEN_PRICE * price * sum(world[2] for world in alike)
            values.append(
                sum(best_total(conditions, g, stage + 1, left - price) for g in (found, missed))
                - paid
            )
        total += max(values)
    return total


@pytest.mark.parametrize("stages", [1, 2, 3])
def test_the_oracle_agrees_with_enumeration(stages):
    for number in range(25):
        conditions = Conditions.drawn(stages, number)
        assert regrounding.optimal_value(conditions) == pytest.approx(
            best_total(conditions, list(worlds(conditions)))
        )


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["oracle", "never", "always"])
def test_the_stages_regrets_sum_to_the_shortfall_in_return(policy):
    env, gaps, regrets = pipeline_v0.decision_env(), [], []
    env.reset(seed=0)
    for _ in range(3000):
        env.reset()
        total = 0.0
        for _ in env.possible_agents:
            env.step(np.argmax(env.q_values()) if policy == "oracle" else int(policy == "always"))
            total += env.rewards["solver"]
        regrets.append(sum(info["regret"] for info in env.infos.values()))
        assert env.infos["solver"]["episode_regret"] == regrets[-1]
        gaps.append(env.infos["solver"]["optimal_return"] - total - regrets[-1])
    assert abs(np.mean(gaps)) < 3 * np.std(gaps) / len(gaps) ** 0.5
    assert (np.mean(regrets) > 0.05) if policy != "oracle" else not any(regrets)


@pytest.mark.slow
def test_the_baseline_learns():
    import pipeline_ppo  # needs torch, which the other tests here do without

    learned = pipeline_ppo.err(pipeline_ppo.greedy(pipeline_ppo.train(0, steps=20_000)), 400)
    assert learned["err"] < pipeline_ppo.err(lambda obs, masks: masks[:, 1], 400)["err"] / 2
