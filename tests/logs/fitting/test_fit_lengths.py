"""How long faults last, from logs that only bracket it."""

import json
import math
import re
import tracemalloc
from random import Random

import gymnasium as gym
import numpy as np
import pytest
from call_log import timed_calls
from hypothesis import given, settings
from hypothesis import strategies as st
from outage_coverage import CLIENTS, measure

from recov_env import evaluate
from recov_env.core.fault_kinds import FAULT_TABLE, Event
from recov_env.core.noise import Noise
from recov_env.envs.settings import Settings
from recov_env.logs.fitting.incidents import count_incidents
from recov_env.logs.fitting.profile import estimate


def fitted(calls, base=None):
    return estimate(count_incidents(calls, 1, 120), Noise.parse(base or {}, "base"))


def ended_by(found, seconds):
    """The estimate and its interval."""
    points = found["noise"]["outage_seconds"]
    index = [point[0] for point in points].index(seconds)
    return points[index][1], *found["intervals"]["outage_seconds"][index]


def incidents(*kinds, count=300, tool="shelf"):
    """Each kind is a request's calls, as (seconds, event) or (seconds, event, Retry-After)."""
    for number in range(count):
        for seconds, event, *hint in kinds[number % len(kinds)]:
            yield tool, f"r{number:05}", 1000.0 * number + seconds, event, (*hint, None)[0]


def test_a_client_that_gives_up_early_leaves_the_rest_wide_open():
    calls = timed_calls(
        5000, lambda _: [1], lambda rng: 99 if rng.random() < 0.63 else rng.random() * 3
    )
    found = fitted(calls)
    low, high = found["intervals"]["outage_waits"][-1]
    assert low < 0.01 < 0.63 < high
    share, low, high = ended_by(found, 60)
    after_one = ended_by(found, 1)[0]
    assert (low, high) == pytest.approx((after_one, 1), abs=0.03)
    # By default, 0.2 end within 1 s and 0.8 within 60 s: three in four of the rest.
    assert share == pytest.approx(after_one + 0.75 * (1 - after_one), abs=0.01)
    assert any("over 1 s" in note for note in found["notes"])


def test_past_the_log_the_shape_is_that_of_the_base():
    calls = incidents([(0, Event.OUTAGE), (1, Event.OUTAGE)], [(0, Event.OUTAGE), (1, Event.OK)])
    found = fitted(calls, {"outage_seconds": [[1, 0.5], [500, 0.5], [900, 1]]})
    assert [ended_by(found, t)[0] for t in (1, 500, 900)] == pytest.approx([0.5, 0.5, 1], abs=0.01)


def test_patient_retries_show_outages_of_minutes():
    sleeps, _ = CLIENTS["jitter, up to 2 minutes"]
    found = fitted(timed_calls(4000, sleeps, lambda rng: rng.expovariate(1 / 100)))
    for seconds in (5, 30, 60):
        share, low, high = ended_by(found, seconds)
        assert low < 1 - math.exp(-seconds / 100) < high < low + 0.15
        assert low < share < high
    assert not any("every request" in note for note in found["notes"])


@pytest.mark.slow
def test_other_requests_show_when_a_shared_outage_ends():
    found = fitted(timed_calls(15_000, lambda _: [1, 2], lambda _: 240, shared=True))
    share, low, high = ended_by(found, 120)
    assert share == pytest.approx(0.5, abs=0.04)  # a request meets it halfway, on average
    assert 0.2 < high - low < 0.4  # as for 36 outages, and not for 4,000 requests
    low, high = found["intervals"]["outage"]
    assert low < 240 / 840 < high


def test_a_service_that_fails_some_calls_for_a_while_is_not_taken_for_down():
    random, calls = Random(0), []
    for request in range(3000):
        for retry in range(4):
            is_down = request % 1000 < 200 and random.random() < 0.7
            calls.append(("a", f"r{request:04}", request / 3 + retry, Event.OUTAGE * is_down, None))
            if not is_down:
                break
    assert ended_by(fitted(calls), 1)[0] == pytest.approx(0.3, abs=0.06)


def test_rate_limits_last_as_they_say_or_as_retries_show():
    limit = Event.RATE_LIMIT
    unhinted = [(0, limit), (20, limit), (30, Event.OK)]
    noise = fitted(incidents([(0, limit, 2.5)], [(0, limit, 90)], unhinted))["noise"]
    assert noise["hinted"] == pytest.approx(2 / 3)
    assert dict(noise["retry_after_seconds"]) == pytest.approx({2.5: 1 / 3, 30: 1 / 3, 90: 1 / 3})


def test_a_log_with_no_retry_after_at_all_says_nothing_of_hints():
    assert "hinted" in fitted(incidents([(0, Event.RATE_LIMIT)]))["left_at_default"]


def test_repeats_allow_for_a_client_that_stopped():
    once = [(0, Event.TIMEOUT), (1, Event.OK)]
    stopped = [(0, Event.GLITCH), (1, Event.TIMEOUT)]
    found = fitted(incidents(once, stopped, [(0, Event.GLITCH)]))
    assert found["noise"]["repeats"] == pytest.approx([0.5, 0.375, 0.125])
    assert found["intervals"]["repeats"][2] == pytest.approx([0, 0.57], abs=0.01)


def test_each_tool_gets_its_own_lengths():
    quick = incidents([(0, Event.OUTAGE), (1, Event.OK)], tool="quick")
    slow = incidents([(0, Event.OUTAGE), (30, Event.OUTAGE), (45, Event.OK)], tool="slow")
    noise = Noise.parse(fitted([*quick, *slow])["noise"], "noise")
    by_30 = [dict(noise.incident_rates(t).outage_seconds).get(30) for t in ("slow", "other")]
    assert by_30 == pytest.approx([0, 0.5], abs=0.01)
    assert dict(noise.incident_rates("quick").outage_seconds)[1] > 0.99


_seconds = st.sampled_from([0, 0.001, 1, 59.9, 4000]) | st.floats(0, 1e7)
_call = st.tuples(_seconds, st.sampled_from([-1, Event.OK, *FAULT_TABLE]), st.none() | _seconds)


@pytest.mark.slow
@settings(max_examples=20, deadline=None)
@given(st.lists(st.lists(_call, min_size=1, max_size=4), max_size=6))
def test_any_log_gives_a_profile_with_ordered_intervals(kinds):
    kinds = [sorted(calls, key=lambda call: call[0]) for calls in kinds]
    found = fitted(incidents([(0, Event.OK)], *kinds, count=150))
    for name, interval in found["intervals"].items():
        low, high = np.array(interval).T
        value = np.array(found["noise"][name])
        value = value[:, 1] if name.endswith("seconds") else value
        assert np.all((low - 0.02 <= value) & (value <= high + 0.02))


@pytest.mark.slow
@pytest.mark.parametrize("client", CLIENTS)
def test_the_intervals_hold_the_truth(client):
    assert measure(*CLIENTS[client], logs=8)["coverage"] > 0.9


@pytest.mark.slow
def test_memory_does_not_grow_with_one_endless_outage():
    def peak(count):
        tracemalloc.start()
        count_incidents((("a", f"r{n:06}", n / 9, Event.OUTAGE, None) for n in range(count)), 1, 9)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(200_000) < 1.5 * peak(50_000)


@pytest.fixture
def profile(recov, tmp_path):
    """Of outages that last minutes, and limits of a minute."""
    down = [(0, 503), (100, 503), (200, 200)]
    calls = incidents(down, [(0, 429, 60)], *[[(0, 200)]] * 6, count=190)
    rows = "".join(
        f"{tool},{id_},{at},{status},{hint or ''}\n" for tool, id_, at, status, hint in calls
    )
    (log := tmp_path / "log.csv").write_text(f"tool,request_id,time,status,retry_after\n{rows}")

    def fit(*options):
        status, out, _ = recov("fit", log, "--out", tmp_path / "noise.json", *options)
        assert status == 0
        assert re.search(r"that last 60 s +1\.0000", out)
        return tmp_path / "noise.json"

    return fit


@pytest.mark.filterwarnings("ignore:small sample")
@pytest.mark.slow
def test_a_profile_keeps_its_wait_seconds(profile, tmp_path):
    noise = profile("--wait-seconds", 70)
    assert "One wait is 70 s" in str(gym.make("ToolRecoveryChat-v0", noise=noise).reset(seed=0))
    for given_seconds, used in [(None, 70), (5, 5)]:
        run = tmp_path / f"run{used}"
        evaluate("retry", noise=noise, chat=True, episodes=2, wait_seconds=given_seconds, out=run)
        assert any(f'"wait_seconds": {used}.0' in file.read_text() for file in run.glob("*.json"))


@pytest.mark.slow
def test_advice_does_not_contradict_the_profile(recov, profile):
    def advice(*options):
        task = Settings.of().tasks[0].id
        found = json.loads(
            recov.ok("advise", "--noise", profile(*options), "--task", task, "--json")
        )
        assert "--per-tool" in found["notes"][-1]
        return [rule for rule in found["rules"] if "503" in rule or "429" in rule]

    on_outage, on_limit = advice()
    assert "give up" not in on_outage
    assert "as long as Retry-After says" in on_limit
    assert any("Retry-After 140" in rule for rule in advice("--wait-seconds", 140))
