import collections

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats
from support import READ, one_task

from recov_env import describe


def first_situation(step, noise):
    return describe(gym.make("ToolRecovery-v0", tasks=one_task(step), noise=noise).reset()[0])


def test_step_entries_replace_tool_entries_which_replace_general_ones():
    step = {**READ, "fallback": "backup", "noise": {"gone": 0.3}}
    tools = {"get": {"auth": 0.2, "gone": 0.2}, "backup": {"glitch": 0}}
    now = first_situation(step, {"glitch": 0.1, "auth": 0.1, "tools": tools})
    primary, fallback = now.primary.rates, now.fallback.rates
    assert (primary.glitch, primary.auth, primary.gone, primary.opaque) == (0.1, 0.2, 0.3, 0.25)
    assert (fallback.glitch, fallback.auth, fallback.gone) == (0, 0.1, 0)


def test_first_calls_meet_faults_at_the_rates_of_the_level():
    count, level = 40_000, 0.5
    envs = gym.make_vec("ToolRecovery-v0", count, tasks=one_task(READ), noise=level)
    envs.reset(seed=0)
    seen = collections.Counter(envs.step(np.zeros(count, int))[4]["event"].tolist())
    shares = {"glitch": 0.12, "timeout": 0.2, "outage": 0.24, "rate_limit": 0.16, "auth": 0.075}
    shares |= {"schema_drift": 0.075, "gone": 0.04, "opaque": 0.09}
    flagged = 0.125 * 0.7 + 0.875 * 0.05
    expected = {name: level * share for name, share in shares.items()}
    expected |= {"flagged": 0.5 * flagged, "ok": 0.5 * (1 - flagged)}
    test = stats.chisquare(
        [seen[name] for name in expected], [count * p for p in expected.values()]
    )
    assert test.pvalue > 0.001


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("noise.json", '{"version": 1, "outage": 1e-1}'),
        ("noise.yaml", "# from a log\r\noutage: 1e-1\r\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_noise_files(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert first_situation(READ, tmp_path / name).primary.rates.outage == 0.1


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (float("nan"), "noise must be a finite number from 0 to 1, not nan"),
        (1.5, "from 0 to 1, not 1.5"),
        (True, "not True"),
        ([0.1], "a level from 0 to 1 or a mapping"),
        ("missing.yaml", "no file 'missing.yaml'"),
        ({"glitch": float("nan")}, "glitch: .*not nan"),
        ({"glitch": -0.1}, "glitch: must be greater than or equal to 0, not -0.1"),
        ({"glitch": 0.6, "gone": 0.6}, r"at most 1, not 1.2 \(glitch 0.6 \+ gone 0.6\)"),
        ({"glitch": 0.6, "tools": {"get": {"gone": 0.6}}}, r"task 't', steps\[0\].*at most 1"),
        ({"timeout": None}, "timeout: has no value"),
        ({"timout": 0.1}, "unknown field 'timout'; did you mean 'timeout'"),
        ({"retry_after": [0.5, 0.5]}, "retry_after: must be 3 shares that sum to 1"),
        ({"version": 2}, "version 2 is newer"),
    ],
)
def test_bad_noise_is_named(noise, message):
    with pytest.raises((ValueError, TypeError), match=message):
        first_situation(READ, noise)


def test_noise_for_a_tool_that_no_task_calls_is_pointed_out():
    with pytest.warns(UserWarning, match="no task calls 'gett'; did you mean 'get'"):
        first_situation(READ, {"tools": {"gett": {"gone": 1}}})
