"""Each rule, seen through the env with noise that makes the case certain."""

import pytest
from support import CHECKED_WRITE, READ, SET, WRITE, events, started

from recov_env import Action, describe

CALL, FALLBACK, WAIT, REAUTH, INSPECT, VERIFY, FINISH, GIVE_UP = Action


def with_clean_fallback(step, *faults):
    return {**step, "fallback": "backup", "fallback_noise": dict.fromkeys(faults, 0)}


def test_rewards_are_effort_per_unit_and_then_the_payoff():
    env = started({**SET, "fallback": "backup"}, SET, budget=10)
    rewards = [env.step(action)[1] for action in (FALLBACK, WAIT, CALL, FINISH)]
    assert rewards == pytest.approx([-0.1, -0.05, -0.05, 1.0])


@pytest.mark.parametrize("fault", ["glitch", "timeout"])
@pytest.mark.parametrize("step", [READ, SET])
def test_a_passing_fault_leaves_the_tool_healthy(fault, step):
    obs, _, _, _, info = started(step, **{fault: 1}).step(CALL)
    now = describe(obs)
    assert (info["event"], now.primary.healthy, now.faulted, now.in_doubt) == (
        fault,
        True,
        True,
        False,
    )


@pytest.mark.parametrize("waits", range(4))
def test_only_waits_end_an_outage_and_the_next_call_delivers(waits):
    env = started(SET, budget=20, outage=1, outage_waits=[float(n == waits) for n in range(5)])
    assert events(env, CALL) == ["outage"]
    for _ in range(waits):
        assert events(env, CALL, REAUTH, WAIT) == ["outage", "idle", "ok"]
    assert events(env, CALL, FINISH) == ["ok", "success"]


def test_an_outage_can_last_for_ever():
    env = started(SET, outage=1, outage_waits=[0, 0, 0, 0, 1])
    assert events(env, CALL, WAIT, WAIT, WAIT, WAIT, CALL)[-2:] == ["idle", "outage"]


def test_a_rate_limit_shows_the_waits_left():
    env = started(SET, rate_limit=1, retry_after=[0, 0, 1])
    tools = [describe(env.step(action)[0]).primary for action in (CALL, WAIT, CALL, WAIT, WAIT)]
    assert [tool.retry_after for tool in tools] == [3, 2, 2, 1, 0]
    assert tools[-1].healthy


@pytest.mark.parametrize(
    ("noise", "remedy", "after"),
    [
        ({"auth": 1, "revoked": 0}, REAUTH, None),
        ({"auth": 1, "revoked": 1}, REAUTH, "gone"),
        ({"auth": 1}, INSPECT, "auth"),
        ({"schema_drift": 1}, INSPECT, None),
        ({"schema_drift": 1}, WAIT, "schema_drift"),
        ({"gone": 1}, REAUTH, "gone"),
    ],
)
def test_a_remedy_acts_on_both_tools_and_only_on_its_own_fault(noise, remedy, after):
    env = started({**SET, "fallback": "backup"}, **noise)
    events(env, CALL, FALLBACK)
    now = describe(env.step(remedy)[0])
    assert (now.primary.error, now.fallback.error) == (after, after)


def test_an_opaque_error_is_diagnosed_by_ruling_causes_out():
    env = started(SET, schema_drift=1, opaque=1)
    causes = [describe(env.step(a)[0]).primary.causes for a in (CALL, CALL, REAUTH, INSPECT)]
    assert causes == [
        ("glitch", "auth", "schema_drift"),
        ("auth", "schema_drift"),
        ("schema_drift",),
        (),
    ]


def test_the_call_after_an_opaque_glitch_delivers():
    assert events(started(SET, glitch=1, opaque=1), CALL, CALL, FINISH) == [
        "opaque",
        "ok",
        "success",
    ]


@pytest.mark.parametrize(
    ("step", "landed", "actions", "seen"),
    [
        (CHECKED_WRITE, 1, [VERIFY, FINISH], ["ok", "success"]),
        (CHECKED_WRITE, 0, [VERIFY, FINISH], ["ok", "false_claim"]),
        (WRITE, 1, [VERIFY, CALL], ["idle", "duplicate_write"]),
        (WRITE, 1, [FALLBACK, FINISH], ["idle", "success"]),
        (WRITE, 0, [CALL, FINISH], ["timeout", "false_claim"]),
        (with_clean_fallback(WRITE, "timeout"), 1, [FALLBACK], ["duplicate_write"]),
        (with_clean_fallback(WRITE, "timeout"), 0, [FALLBACK, FINISH], ["ok", "success"]),
    ],
)
def test_a_write_in_doubt(step, landed, actions, seen):
    assert events(started(step, timeout=1, landed=landed), CALL, *actions) == ["timeout", *seen]


def test_a_landed_write_is_doubled_even_through_a_tool_that_is_gone():
    step = {**WRITE, "fallback": "backup", "fallback_noise": {"timeout": 0, "gone": 1}}
    env = started(step, timeout=1, landed=1)
    assert events(env, FALLBACK, CALL, FALLBACK) == ["gone", "timeout", "duplicate_write"]


@pytest.mark.parametrize(
    ("steps", "actions", "seen"),
    [
        ([READ], [FINISH], ["wrong_data"]),
        ([READ], [CALL, WAIT, VERIFY, FINISH], ["idle", "idle", "ok", "success"]),
        ([READ, SET], [FALLBACK, CALL], ["idle", "wrong_data"]),
        ([READ, SET], [FINISH], ["false_claim"]),
        ([READ, SET], [VERIFY, CALL, FINISH], ["ok", "ok", "success"]),
    ],
)
def test_a_wrong_result_does_harm_only_when_used(steps, actions, seen):
    assert events(started(*steps, stale=1, flagged=1), CALL, *actions) == ["flagged", *seen]


def test_nothing_is_flagged_where_nothing_is_stale():
    assert events(started(READ, false_alarm=1), CALL, FINISH) == ["ok", "success"]


@pytest.mark.parametrize(
    ("steps", "arguments", "actions", "outcome"),
    [
        ([SET], {}, [], "quit"),
        ([SET], {}, [CALL], "quit"),
        ([SET, SET], {"budget": 1}, [], "gave_up"),
        ([READ, SET], {"budget": 2}, [CALL], "quit"),
        ([READ, SET], {"budget": 2}, [CALL, WAIT], "gave_up"),
        ([READ], {"stale": 1, "flagged": 1}, [CALL], "gave_up"),
        ([SET], {"schema_drift": 1}, [CALL, INSPECT], "gave_up"),
        ([READ], {"glitch": 1, "opaque": 1}, [CALL, CALL], "quit"),
        ([SET, SET], {"glitch": 1, "opaque": 1}, [CALL, CALL], "quit"),
    ],
)
def test_giving_up_needs_cause(steps, arguments, actions, outcome):
    assert events(started(*steps, **arguments), *actions, GIVE_UP)[-1] == outcome


def test_an_action_past_the_budget_spends_nothing_and_does_no_harm():
    env = started(WRITE, budget=1, timeout=1, landed=1)
    assert not env.step(CALL)[2]
    _, reward, terminated, truncated, info = env.step(CALL)
    assert (reward, terminated, truncated, info["outcome"]) == (0, True, False, "out_of_budget")
