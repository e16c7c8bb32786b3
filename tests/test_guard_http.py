"""The benchmarks of the guard on a real HTTP server, in small."""

import dataclasses
import time

import guard_outage
import httpx
import pytest
from flaky_shop import clients
from flaky_shop.api import directly, over_http, retry_after_of, status_of
from flaky_shop.careful import Settings, careful, tune
from flaky_shop.clock import Clock, Killed
from flaky_shop.traffic import Job, Traffic, play, traffic_of
from guard_http import BOTH, DECLARED, GUARD, compare, contenders, markdown

from recov_env import live

CONTENDERS = contenders(Settings(), Settings())


def outcomes(client, traffic, send=directly):
    return [outcome for outcome, _ in play(client, traffic, send)]


def only(tool, seed, count):
    traffic = traffic_of(seed, count)
    return traffic._replace(jobs=[job._replace(tool=tool) for job in traffic.jobs])


def test_calls_overlap_on_the_clock_and_a_death_ends_those_under_way():
    clock, log = Clock(), []

    def call(name, seconds):
        try:
            time.sleep(seconds)
            log.append((name, time.monotonic()))
        except Killed:
            log.append((f"{name} killed", time.monotonic()))

    clock.at(0, lambda: call("slow", 100))
    clock.at(1, lambda: call("quick", 2))
    clock.at(5, clock.kill_sleepers)
    clock.at(6, lambda: call("later", 1))
    clock.run()
    assert log == [("quick", 3), ("slow killed", 5), ("later", 7)]


@pytest.mark.parametrize("name", CONTENDERS)
def test_after_a_death_in_mid_call_only_a_disk_stops_the_resend(name):
    job = Job("send_receipt", "A0", arrives=1, resends=0, resend_seconds=2, is_fatal=True)
    [(outcome, history)] = play(CONTENDERS[name], Traffic(1, [job], []), directly)
    has_disk = name in (GUARD, DECLARED, BOTH, "exactly-once")
    assert (len(history.calls), outcome.duplicates) == (2, 0 if has_disk else 1)


def test_a_guard_that_keeps_nothing_on_disk_repeats_that_write_too():
    job = Job("send_receipt", "A0", arrives=1, resends=0, resend_seconds=2, is_fatal=True)
    [outcome] = outcomes(
        lambda tool, _: live.guard(tool, journal=":memory:"), Traffic(1, [job], [])
    )
    assert outcome.duplicates == 1


@pytest.mark.slow
def test_the_socket_shows_every_fault_and_changes_no_outcome():
    with over_http() as send:
        real = play(clients.declared_guard, traffic_of(1, 400), send)
    assert [outcome for outcome, _ in real] == outcomes(clients.declared_guard, traffic_of(1, 400))
    errors = [each.error for _, history in real for each in history.requests if each.error]
    faces = {status_of(error) or type(error) for error in errors}
    assert faces == {401, 404, 429, 500, 502, 503, httpx.ReadError, httpx.ReadTimeout}
    assert {bool(retry_after_of(e)) for e in errors if status_of(e) == 429} == {True, False}


@pytest.mark.slow
def test_the_ledger_shows_what_false_declarations_cause():
    def lying(tool, process):
        tool = dataclasses.replace(tool, settles_within=None if tool.effect == "read" else 0)
        return clients.guard(tool, process, precheck=False)

    played = outcomes(lying, only("refund", 1, 1000))
    assert sum(outcome.duplicates for outcome in played) > 0
    assert sum(outcome.silent_losses for outcome in played) > 0


@pytest.mark.slow
def test_the_guard_and_the_safe_rival_repeat_and_lose_no_write():
    rows = compare(CONTENDERS, [1, 2], directly)
    for name in (GUARD, DECLARED, BOTH):
        assert (rows[name]["duplicates"], rows[name]["silent_losses"]) == (0, 0)
    assert rows["stamina"]["duplicates"] > 0
    assert sum(line.startswith(f"| {DECLARED} |") for line in markdown(rows)) == 2


@pytest.mark.slow
def test_tuning_raises_the_payoff():
    traffic, start = traffic_of(1, 100), Settings(wait_otherwise=20, at_once=0)
    best, _ = tune(careful, traffic, start, is_near=True)
    before, after = (sum(o.payoff for o in outcomes(careful(s), traffic)) for s in (start, best))
    assert after > before


@pytest.mark.slow
def test_the_outage_benchmark_counts_requests_and_deliveries():
    loads = {"down": guard_outage.Load(600, 5, 0), "up": guard_outage.Load(0, 5, 0)}
    trials = [guard_outage.Trial(load, guard_outage.NO_RETRIES) for load in loads]
    down, up = guard_outage.side_by_side(loads, trials)
    assert (down["requests_in_outage"], down["delivered"]) == (5, 0)
    assert (up["requests_in_outage"], up["delivered"]) == (0, 5)
    assert "| down | no retries | 5 | never | 0 of 5 |" in guard_outage.markdown([down, up])
