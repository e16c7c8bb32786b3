"""Advice in seconds: exact ERRs, schedules, tenacity settings and the command."""

import dataclasses
import functools
import json
import shlex
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live_support import Shop, quietly

from recov_env import live
from recov_env.core.actions import Action
from recov_env.core.fault_kinds import Event
from recov_env.core.incidents.cases import Problem, cases_of
from recov_env.core.incidents.incident import Incident
from recov_env.core.incidents.oracle import optimal_value
from recov_env.core.incidents.terms import Means, Terms
from recov_env.envs.live.errors import tool_error
from recov_env.live.advice import exact, tenacity_setting
from recov_env.live.advice.schedule import Schedule
from recov_env.live.advice.schedule_wording import as_rules
from recov_env.live.advice.tenacity_setting import nearest_tenacity
from recov_env.live.advice.values import MAY_HAVE_LANDED, best_value
from recov_env.tasks.loading import load_noise

READ, WRITE = Means("read"), Means("write")
FULL_READ, FULL_WRITE = Means("read", True, False, True, True), Means("write", *[True] * 4)
MINUTES = {"outage": 0.1, "outage_seconds": [[60, 0.05], [180, 0.6], [400, 0.95]]}


def problem_of(means, noise=0.3, **terms):
    return Problem.of(means, Terms(**terms), load_noise(noise), "")


def schedule_of(problem):
    return Schedule.of(problem, exact.play_all(problem, exact.guarded))


def texts(problem):
    return [rule["text"] for rule in as_rules(schedule_of(problem), problem)]


@pytest.mark.parametrize(
    ("means", "at_once", "after_1_and_2"),
    [
        (READ, 0.363, 0.211),
        (FULL_READ, 0.598, 0.46),
        (WRITE, 0.596, 0.436),
        (FULL_WRITE, 1.153, 1.008),
    ],
)
def test_the_exact_errs_are_the_reference_ones(means, at_once, after_1_and_2):
    errs = [exact.exact_err(problem_of(means), exact.retrying(w)) for w in ([0, 0, 0], [1, 2])]
    assert errs == pytest.approx([at_once, after_1_and_2], abs=5e-4)


@settings(max_examples=15, deadline=None)
@given(
    st.sampled_from([READ, WRITE, FULL_WRITE, Means("keyed", fallback=True)]),
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from([*set(Action) - {Action.WAIT}])), max_size=5
    ),
)
def test_one_play_of_all_cases_gives_the_regrets_of_each_alone(means, script):
    problem, regret = problem_of(means, deadline=4), 0.0
    for case, chance in cases_of(problem).items():
        incident = Incident(problem, case)
        actions = [each for waits, action in script for each in (*[Action.WAIT] * waits, action)]
        for action in (*actions, Action.GIVE_UP):
            if action is Action.WAIT and incident.belief.late:
                continue
            decision = incident.act(action)
            regret += chance * decision.regret
            if decision.outcome not in (None, "out_of_time"):
                break

    def policy(play):
        for waits, action in script:
            play.sleep(waits)
            play.act(action)

    assert exact.exact_err(problem, policy) == pytest.approx(regret, abs=1e-7)


@pytest.mark.parametrize("means", [FULL_READ, WRITE, FULL_WRITE, Means("keyed", fallback=True)])
def test_sharing_solves_changes_no_value(means):
    noise = dict.fromkeys(("glitch", "timeout", "rate_limit", "auth", "schema_drift"), 0.1)
    problem = problem_of(means, noise | MINUTES, deadline=600, tick=60)
    assert best_value(problem) == pytest.approx(optimal_value(problem), abs=1e-12)


def test_the_schedule_reads_as_a_few_rules():
    rules = texts(problem_of(READ))
    assert "500, 502 or 503: call at 5, 15, 40 and 60 s" in rules
    assert [rule for rule in rules if "with Retry-After" in rule] == [
        "429 with Retry-After: call when it says, if that is within 60 s"
    ]


@settings(max_examples=15, deadline=None)
@given(
    st.booleans(), st.floats(0, 1), st.floats(0, 2), st.floats(0.03, 1), st.sampled_from([0.5, 2])
)
def test_a_reads_schedule_is_optimal_for_every_retry_after(fallback, shared, time, cost, tick):
    hints = [[seconds, 1 / 8] for seconds in (0, 0.7, 1, 2, 3.5, 5, 6, 9)]
    noise = {"rate_limit": 0.1, "outage": 0.1, "auth": 0.1, "timeout": 0.1, "shared": shared}
    terms = {"deadline": 6, "tick": tick, "time_cost": time, "fallback_cost": cost}
    means = Means("read", fallback, reauth=True)
    problem = problem_of(means, noise | {"retry_after_seconds": hints}, **terms)
    assert exact.exact_err(problem, schedule_of(problem)) == pytest.approx(0, abs=1e-7)


def test_no_advice_gambles_on_a_write_even_where_that_would_pay():
    problem = problem_of(WRITE, harm=0)
    schedule = schedule_of(problem)
    assert exact.exact_err(problem, schedule) > 0.1
    assert [schedule.steps[kind] for kind in MAY_HAVE_LANDED] == [[], [], []]
    assert nearest_tenacity(problem).statuses == [429, 503]
    checked = schedule_of(problem_of(Means("write", check=True), harm=0)).steps[Event.TIMEOUT]
    assert [step.action for step in checked] == [Action.VERIFY, Action.CALL] * 3


def decorator_of(setting):
    namespace = {}
    exec(setting["code"], namespace)
    return namespace["retry"]


@pytest.mark.parametrize("hook", [lambda error: error, live.httpx_errors, live.requests_errors])
@pytest.mark.parametrize(
    ("means", "noise", "terms"),
    [(READ, 0.3, {}), (WRITE, 0.3, {}), (READ, MINUTES, {"deadline": 600, "tick": 10})],
)
def test_the_real_tenacity_gets_the_stated_err_from_the_printed_code(means, noise, terms, hook):
    problem = problem_of(means, noise, **terms)
    setting = nearest_tenacity(problem)
    retry = decorator_of(setting.to_dict())

    def policy(play):
        errors = []

        @retry
        def call():
            if errors:
                play.act(Action.CALL)
            if not play.is_over:
                reads = means.effect == "read"
                errors.append(hook(tool_error(play.error.kind, play.retry_after, reads, 0.5)))
                raise errors[-1]

        try:
            call.retry_with(sleep=play.sleep)()
        except Exception as error:
            if error is not errors[-1]:
                raise

    stated = exact.exact_err(problem, setting)
    assert exact.exact_err(problem, policy) == pytest.approx(stated, abs=1e-9)
    assert stated < 0.021


@pytest.mark.slow
def test_the_printed_code_scores_as_stated_on_live_tools(recov):
    (advice,) = json.loads(recov("advise", "--effect", "refund=write", "--json")[1])["tools"]
    retry = decorator_of(advice["tenacity"])

    def agent(episode):
        tools = episode.tools()
        with suppress(Exception):
            retry(tools["refund"]).retry_with(sleep=episode.sleep)(7)
        tools["give_up"]()

    report = quietly(agent, lambda: [live.Tool(Shop().refund, "write")], episodes=400, inject=1)
    assert report.outcomes["duplicate_write"] == 0
    assert report.err == pytest.approx(advice["err"]["tenacity"], abs=0.001)


def test_the_search_finds_the_least_exact_err():
    problem = problem_of(READ, deadline=10)
    best = nearest_tenacity(problem)
    backoffs, ticks = tenacity_setting._backoffs(problem.terms)
    rivals = [
        dataclasses.replace(best, backoff=backoff, retries=retries)
        for backoff, times in zip(backoffs[::40], ticks[::40], strict=True)
        for retries in (2, 4, 6)
        if times[retries - 1] <= 10
    ]
    err = functools.partial(exact.exact_err, problem)
    assert len(rivals) > 20
    assert err(best) <= min(map(err, rivals))


@pytest.fixture
def advise(recov):
    def run(*options):
        status, out, notes = recov("advise", *options, "--json")
        assert status == 0, notes
        return json.loads(out)

    return run


def test_what_a_helper_is_worth_is_the_gain_in_value(advise, tmp_path):
    file = tmp_path / "tools.yaml"
    file.write_text("tools:\n  a: {effect: write}\n  b: {effect: write, check: find}\n")
    noise = json.dumps({"timeout": 0.02, "repeats": [1, 0, 0]})
    bare, checked = advise("--tools", file, "--noise", noise)["tools"]
    # Half have landed. A check costs 0.02, and so does the call that the other half need.
    assert (bare["value"], checked["value"]) == pytest.approx((0, 0.97))
    assert bare["worth"]["check"] == pytest.approx({"per_incident": 0.97, "per_1000_calls": 19.4})
    assert bare["worth"]["key"]["per_incident"] == pytest.approx(0.98)
    assert list(checked["worth"]) == ["key", "fallback"]


def test_an_effect_is_never_guessed(advise):
    noise = json.dumps({"gone": 0.1, "tools": {"refund": {}, "look": {}, "ping": {"gone": 0}}})
    found = advise("--noise", noise, "--effect", "look=read", "--effect", "refnd=write")
    assert [(each["tool"], each["effect"], each["effect_given"]) for each in found["tools"]] == [
        ("refund", "read", False),
        ("refund", "write", False),
        ("look", "read", True),
        ("refnd", "write", True),
    ]
    both, typo, sound = found["tool_notes"]
    assert "both as a read and as a write" in both
    assert "Did you mean 'refund'?" in typo
    assert "'ping'" in sound


def test_tools_come_from_a_python_file_and_none_is_called(advise, tmp_path):
    (file := tmp_path / "till.py").write_text(
        "from recov_env import live\nprint('loading')\n"
        "def pay(bill): raise SystemError\ndef paid(bill): raise SystemError\n"
        "def tools(): return [live.Tool(pay, 'write', check=paid)]\n"
    )
    (pay,) = advise("--tools", file, "--noise", '{"timeout": 0.1}')["tools"]
    assert (pay["tool"], pay["check"]) == ("pay", True)
    assert pay["schedule"][0]["steps"][0] == {"seconds": 0, "action": "VERIFY"}


def test_outages_of_minutes_ask_for_a_longer_deadline(advise):
    options = "--noise", json.dumps(MINUTES), "--effect", "look=read"
    (note,) = advise(*options)["tool_notes"]
    assert "90% of outages" in note
    longer = advise(*options, *shlex.split(note[note.index("--deadline") : -1]))
    assert longer["tools"][0]["schedule"][0]["steps"][-1]["seconds"] == 400
    assert not longer["tool_notes"]


def test_a_tools_name_stays_text(recov):
    out = recov("advise", "--noise", '{"gone": 0.1}', "--effect", "[red]\x1b[2J=read")[1]
    assert "\x1b" not in out
    assert out.count("[red]") == 2


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--effect refund", "must look like refund=write"),
        ("--effect refund=wirte", "not 'wirte'"),
        ("--per-tool --current retry", "give only one"),
        ("--deadline 900", "whole number of ticks"),
        ("--per-tool --retry-waits -1", "retry_waits"),
        ("--tools nowhere.yaml", "nowhere.yaml"),
    ],
)
def test_bad_options_get_one_line(recov, options, said):
    status, out, error = recov("advise", *options.split())
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert said in error


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:noise.tools")
def test_fit_prints_the_next_command_and_the_playbook_keeps_its_keys(recov, advise, tmp_path):
    rows = [f"{1.7e9 + 200 * n},look,{200 if n % 10 else 503}" for n in range(300)]
    (log := tmp_path / "calls.csv").write_text("\n".join(["time,tool,status", *rows]))
    printed = recov("fit", log, "--out", noise := tmp_path / "my noise.json")[1]
    command = shlex.split(printed.splitlines()[-1].partition(": recov ")[2])
    assert "look (if a write): 100.0 incidents" in recov(*command)[1]
    assert {"rules", "notes", "playbook", "current", "tools"} <= advise("--noise", noise).keys()
