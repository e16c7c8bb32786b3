import functools
import json

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import noises, shared

from recov_env import Action
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Problem, cases_of
from recov_env.core.incidents.costs import Costs, ToolSpec
from recov_env.core.incidents.incident import Incident, oracle_decisions
from recov_env.core.incidents.oracle import Belief, optimal_value
from recov_env.core.noise import Noise

EVERY_HELPER = {"fallback": True, "check": True, "reauth": True, "inspect": True}
EFFECTS = ("read", "write", "idempotent", "keyed")


def at_the_defaults(effect, **spec):
    return Problem.of(ToolSpec(effect, **spec), Costs(), Noise.at_level(0.3), "")


problems = st.builds(
    lambda spec, costs, noise: Problem.of(spec, costs, Noise(**noise), ""),
    st.builds(
        ToolSpec, st.sampled_from(EFFECTS), *[st.booleans()] * 4, st.sampled_from([None, 0, 3])
    ),
    st.builds(
        Costs,
        deadline=st.sampled_from([2, 6]),
        tick=st.sampled_from([1, 2]),
        time_cost=st.sampled_from([0, 0.25, 2]),
        call_cost=st.sampled_from([0.02, 0.3]),
        harm=st.sampled_from([0, 3]),
    ),
    noises(),
).filter(cases_of)


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("env_id", "file"),
    [("ToolIncident-v0", "incident_values.jsonl"), ("ToolIncident-v1", "incident_v1_values.jsonl")],
)
def test_the_reference_values(env_id, file):
    lines = shared(file).read_text().splitlines()
    for line in map(json.loads, lines):
        env = gym.make(env_id, **line["kwargs"]).unwrapped
        (problem,) = env.settings.mix.shares
        assert optimal_value(problem) == pytest.approx(line["value"], abs=1e-9)
        for start in line["starts"]:
            env.reset(options={name: start[name] for name in ("error", "retry_after")})
            error = env._incident.case.error
            chance = sum(p for case, p in cases_of(problem).items() if case.error == error)
            assert chance == pytest.approx(start["chance"], abs=1e-9)
            assert env.q_values() == pytest.approx(start["q_values"], abs=1e-9)
    assert len(lines) == 24


@given(problems)
def test_it_equals_a_plain_search_over_histories(problem):
    @functools.cache
    def search(cases, tick):
        """The value of these (case, chance) pairs, times their total chance."""
        best = 0.0
        for action in Action:
            total, left = 0.0, []
            for case, chance in cases:
                since, outcome = rules.ending(case, action, problem)
                total += chance * rules.reward(action, outcome if since <= tick else None, costs)
                if since > tick:
                    left.append((rules.after(case, action, problem), chance))
            following = tuple(left), tick + (action is Action.WAIT)
            if following != (cases, tick):
                best = max(best, total + (search(*following) if left else 0))
        return best

    costs, cases = problem.costs, cases_of(problem)
    errors = {case.error for case in cases}
    found = [tuple(pair for pair in cases.items() if pair[0].error == error) for error in errors]
    assert optimal_value(problem) == pytest.approx(sum(search(each, 0) for each in found), abs=1e-9)


@given(problems, st.randoms(use_true_random=False))
def test_any_policys_mean_regret_is_what_it_loses(problem, rng):
    actions = [*rng.choices(list(Action)[:6], k=6), rng.choice([Action.FINISH, Action.GIVE_UP])]
    regret = earned = optimal = 0.0
    for case, chance in cases_of(problem).items():
        optimal += chance * sum(each.reward for each in oracle_decisions(problem, case))
        incident = Incident(problem, case)
        for decision in map(incident.act, actions):
            regret, earned = regret + chance * decision.regret, earned + chance * decision.reward
            if decision.outcome:
                break
    assert optimal == pytest.approx(optimal_value(problem), abs=1e-9)
    assert regret == pytest.approx(optimal - earned, abs=1e-9)


@pytest.mark.parametrize(
    ("problem", "value"),
    [
        (at_the_defaults("read"), 0.717),
        (at_the_defaults("read", **EVERY_HELPER), 0.911),
        (at_the_defaults("write"), 0.231),
        (at_the_defaults("write", check=True), 0.582),
        (at_the_defaults("keyed"), 0.726),
    ],
)
def test_the_values_at_the_defaults(problem, value):
    assert optimal_value(problem) == pytest.approx(value, abs=5e-4)


def test_the_oracle_spaces_its_calls_on_an_outage():
    problem = at_the_defaults("read")
    endless = max((c for c in cases_of(problem) if c.fault.name == "OUTAGE"), key=lambda c: c.ends)
    calls = [d.belief.tick for d in oracle_decisions(problem, endless) if d.action is Action.CALL]
    assert calls == [5, 15, 40, 60]


@pytest.mark.parametrize(("settles_within", "checks"), [(None, [2, 30]), (5, [5]), (0, [0])])
def test_the_oracle_waits_for_a_write_in_flight_before_it_resends(settles_within, checks):
    problem = at_the_defaults("write", check=True, settles_within=settles_within)
    lost = next(c for c in cases_of(problem) if c.error.kind.name == "TIMEOUT" and not c.landed)
    steps = [(d.belief.tick, d.action) for d in oracle_decisions(problem, lost)]
    assert [step for step in steps if step[1] is not Action.WAIT] == [
        *((tick, Action.VERIFY) for tick in checks),
        (checks[-1], Action.CALL),
    ]


def test_after_the_deadline_there_is_only_something_to_lose():
    problem = at_the_defaults("write")
    timeout = next(case.error for case in cases_of(problem) if case.error.kind.name == "TIMEOUT")
    late = Belief.on(problem, timeout)._replace(tick=60).after(Action.WAIT)
    assert late.value() == 0
    assert late.q_values() == pytest.approx([-1.52, -0.15, 0, -0.02, -0.02, -0.02, -1.5, 0])


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"deadline": 10, "tick": 3}, "whole number of ticks"),
        ({"deadline": 601}, "from 1 to 600"),
        ({"call_cost": 0}, "call_cost must be"),
        ({"harm": 1e300}, "harm must be"),
    ],
)
def test_bad_terms_are_named(costs, message):
    with pytest.raises(ValueError, match=message):
        Costs(**costs)


def test_time_is_whole():
    assert Costs(deadline=0.3, tick=0.1).ticks == 3
    assert Costs(tick=0.1).ticks_in(1.1) == 11
