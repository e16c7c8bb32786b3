"""Advice in seconds: exact ERRs, schedules, tenacity settings and the command."""

import dataclasses
import functools
import json
import shlex
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from live_support import Shop, quietly

from recov_env import live
from recov_env.advice.incidents import exact, tenacity_setting
from recov_env.advice.incidents.exact import best_value
from recov_env.advice.incidents.schedule import Schedule, as_rules
from recov_env.advice.incidents.tenacity_setting import nearest_tenacity
from recov_env.core.actions import Action
from recov_env.core.fault_kinds import Event
from recov_env.core.incidents.cases import Error, Problem, cases_of
from recov_env.core.incidents.costs import Costs, ToolSpec
from recov_env.core.incidents.incident import Incident, oracle_decisions
from recov_env.core.incidents.oracle import Belief, optimal_value
from recov_env.core.noise import load_noise
from recov_env.envs.live.errors import tool_error

READ, WRITE = ToolSpec("read"), ToolSpec("write")
FULL_READ, FULL_WRITE = ToolSpec("read", True, False, True, True), ToolSpec("write", *[True] * 4)
CHECKED = ToolSpec("write", check=True)
MINUTES = {"outage": 0.1, "outage_seconds": [[60, 0.05], [180, 0.6], [400, 0.95]]}


def problem_of(spec, noise=0.3, **costs):
    return Problem.of(spec, Costs(**costs), load_noise(noise), "")


def rules_of(problem):
    """By error, without the one for a Retry-After."""
    rules = as_rules(Schedule.of(problem), problem)
    return {rule["error"]: rule for rule in rules if "steps" in rule}


def duplicates(problem, policy):
    return exact.duplicates_of(exact.play_all(problem, policy))


@pytest.mark.parametrize(
    ("spec", "at_once", "after_1_and_2"),
    [
        (READ, 0.363, 0.211),
        (FULL_READ, 0.598, 0.46),
        (WRITE, 0.577, 0.426),
        (CHECKED, 0.928, 0.777),
        (ToolSpec("keyed"), 0.344, 0.201),
    ],
)
def test_the_exact_errs_are_the_reference_ones(spec, at_once, after_1_and_2):
    errs = [exact.exact_err(problem_of(spec), exact.retrying(w)) for w in ([0, 0, 0], [1, 2])]
    assert errs == pytest.approx([at_once, after_1_and_2], abs=5e-4)


@settings(max_examples=15, deadline=None)
@given(
    st.sampled_from([READ, WRITE, FULL_WRITE, ToolSpec("keyed", fallback=True)]),
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from(sorted(set(Action) - {Action.WAIT}))),
        max_size=5,
    ),
)
@example(READ, [(2, Action.CALL), (3, Action.CALL), (0, Action.CALL)])  # past the deadline
def test_one_play_of_all_cases_gives_the_regrets_of_each_alone(spec, script):
    problem, regret = problem_of(spec, deadline=4), 0.0
    for case, chance in cases_of(problem).items():
        incident, tick = Incident(problem, case), 0
        for waits, action in (*script, (0, Action.GIVE_UP)):
            decisions = [*incident.wait_until(tick := tick + waits), incident.act(action)]
            regret += chance * sum(each.regret for each in decisions)
            if decisions[-1].outcome:
                break

    def policy(play):
        for waits, action in script:
            play.sleep(waits)
            play.act(action)

    assert exact.exact_err(problem, policy) == pytest.approx(regret, abs=1e-7)


@pytest.mark.parametrize(
    "spec",
    [
        FULL_READ,
        WRITE,
        FULL_WRITE,
        CHECKED._replace(settles_within=70),
        ToolSpec("keyed", fallback=True),
        ToolSpec("idempotent"),
    ],
)
def test_sharing_solves_changes_no_value(spec):
    noise = dict.fromkeys(("glitch", "timeout", "rate_limit", "auth", "schema_drift"), 0.1)
    problem = problem_of(spec, noise | MINUTES, deadline=600, tick=60)
    assert best_value(problem) == pytest.approx(optimal_value(problem), abs=1e-12)


def test_a_retry_after_ends_even_past_the_deadline():
    problem = problem_of(READ, {"rate_limit": 0.1, "hinted": 1, "retry_after_seconds": [[300, 1]]})
    # It waits out the deadline, and pays for the one call that then works.
    assert exact.exact_err(problem, exact.retrying([300, 1, 1])) == pytest.approx(0.25 + 0.02)


def test_the_schedule_reads_as_a_few_rules():
    problem = problem_of(READ)
    rules = [rule["text"] for rule in as_rules(Schedule.of(problem), problem)]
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
    costs = {"deadline": 6, "tick": tick, "time_cost": time, "fallback_cost": cost}
    spec = ToolSpec("read", fallback, reauth=True)
    problem = problem_of(spec, noise | {"retry_after_seconds": hints}, **costs)
    assert exact.exact_err(problem, Schedule.of(problem)) == pytest.approx(0, abs=1e-7)


def test_a_gamble_on_a_resend_is_stated_with_its_chance():
    # Half of timeouts land, and a tenth of those have not settled by 30 s.
    timeout = rules_of(problem_of(CHECKED))["timeout"]
    assert timeout["duplicate_chance"] == pytest.approx(0.05)
    assert timeout["text"] == (
        "timeout, 408, 500, 502 or 504: check at 2 s, then check and call at 30 and 60 s. "
        "Risk: the call at 30 s duplicates 5% of these writes"
    )
    bare = rules_of(problem_of(WRITE))
    assert bare["outage"]["text"] == (
        "503: call at 5, 15, 40 and 60 s. Risk: the call at 5 s duplicates 10% of these writes"
    )
    assert (bare["timeout"]["steps"], bare["timeout"]["duplicate_chance"]) == ([], 0)
    assert rules_of(problem_of(WRITE, harm=10))["outage"]["text"] == "503: give up"


def test_the_schedule_duplicates_as_often_as_the_oracle():
    problem = problem_of(CHECKED)
    by_oracle = sum(
        chance
        for case, chance in cases_of(problem).items()
        if [*oracle_decisions(problem, case)][-1].outcome == "duplicate_write"
    )
    assert duplicates(problem, Schedule.of(problem)) == pytest.approx(by_oracle)
    assert by_oracle > 0.01


@pytest.mark.parametrize("harm", [0, 3])
@pytest.mark.parametrize("seconds", [0, 2.5, 10, 50, 120])
@pytest.mark.parametrize("spec", [CHECKED, FULL_WRITE, FULL_WRITE._replace(effect="keyed")])
def test_with_settles_within_every_send_settles_and_is_checked_before_the_next(spec, seconds, harm):
    problem = problem_of(spec._replace(settles_within=seconds), harm=harm)
    schedule = Schedule.of(problem)
    assert duplicates(problem, schedule) == 0
    risky = {Action.FALLBACK, Action.CALL} if spec.effect == "write" else {Action.FALLBACK}
    for kind in (Event.GLITCH, Event.TIMEOUT, Event.OPAQUE, Event.OUTAGE):
        sent, is_cleared = 0, False
        for tick, action in schedule.steps[kind]:
            assert is_cleared or action not in risky
            if action in (Action.CALL, Action.FALLBACK):
                sent, is_cleared = tick, False
            is_cleared |= action is Action.VERIFY and tick >= sent + seconds


def test_a_write_that_settles_in_time_is_still_resent():
    rule = rules_of(problem_of(CHECKED._replace(settles_within=10)))["timeout"]
    assert rule["text"].endswith("504: check and call at 10, 20 and 30 s")


def test_with_no_check_a_timed_out_write_is_resent_at_most_once():
    rule = rules_of(problem_of(WRITE, {"timeout": 0.1, "landed": 0.05}))["timeout"]
    assert rule["text"].endswith("504: call. Risk: the call duplicates 5% of these writes")


@pytest.mark.parametrize(("landed", "advice"), [(0.9, "give up"), (1, "take it as done")])
def test_success_is_claimed_only_when_it_is_sure(landed, advice):
    problem = problem_of(WRITE, {"timeout": 0.1, "landed": landed})
    assert Belief.on(problem, Error(Event.TIMEOUT)).best_action() is Action.FINISH
    assert rules_of(problem)["timeout"]["text"].endswith(f": {advice}")


@pytest.mark.parametrize(
    ("spec", "entries", "statuses"),
    [
        (WRITE, {}, [429]),
        (CHECKED._replace(settles_within=0), {}, [429]),
        (WRITE, {"landed": 0, "glitch_landed": 0}, [429]),
        (WRITE, {"outage_landed": 0}, [429, 503]),
        (ToolSpec("keyed", fallback=True), {}, [None, 408, 429, 500, 502, 503, 504]),
    ],
)
def test_tenacity_resends_no_write_that_it_could_duplicate(spec, entries, statuses):
    noise = dict.fromkeys(("glitch", "timeout", "outage", "rate_limit"), 0.1) | entries
    problem = problem_of(spec, noise, harm=0)
    setting = nearest_tenacity(problem)
    assert setting.statuses == statuses
    assert duplicates(problem, setting) == 0


def decorator_of(setting):
    namespace = {}
    exec(setting["code"], namespace)
    return namespace["retry"]


@pytest.mark.parametrize("hook", [lambda error: error, live.httpx_errors, live.requests_errors])
@pytest.mark.parametrize(
    ("spec", "noise", "costs", "most"),
    [
        (READ, 0.3, {}, 0.018),
        (WRITE, 0.3, {}, 0.075),
        (ToolSpec("keyed"), 0.3, {}, 0.021),
        (READ, MINUTES, {"deadline": 600, "tick": 10}, 0.021),
    ],
)
def test_the_real_tenacity_gets_the_stated_err_from_the_printed_code(
    spec, noise, costs, most, hook
):
    problem = problem_of(spec, noise, **costs)
    setting = nearest_tenacity(problem)
    retry = decorator_of(setting.to_dict())

    def policy(play):
        errors = []

        @retry
        def call():
            if errors:
                play.act(Action.CALL)
            if not play.is_over:
                reads = spec.effect == "read"
                errors.append(hook(tool_error(play.error.kind, play.retry_after, reads, 0.5)))
                raise errors[-1]

        try:
            call.retry_with(sleep=play.sleep)()
        except Exception as error:
            if error is not errors[-1]:
                raise

    stated = exact.exact_err(problem, setting)
    assert exact.exact_err(problem, policy) == pytest.approx(stated, abs=1e-9)
    assert stated < most


@pytest.mark.slow
def test_the_printed_code_scores_as_stated_on_live_tools(recov):
    (advice,) = json.loads(recov.ok("advise", "--effect", "refund=write", "--json"))["tools"]
    retry = decorator_of(advice["tenacity"])

    def agent(episode):
        tools = episode.tools()
        with suppress(Exception):
            retry(tools["refund"]).retry_with(sleep=episode.sleep)(7)
        tools["give_up"]()

    report = quietly(agent, lambda: [live.Tool(Shop().refund, "write")], episodes=400, inject=1)
    assert report.outcomes["duplicate_write"] == 0
    # Nearly all regret is on 503s, whose share of 400 incidents gives a standard error of 0.006.
    assert report.err == pytest.approx(advice["err"]["tenacity"], abs=0.02)


def test_the_search_finds_the_least_exact_err():
    problem = problem_of(READ, deadline=10)
    best = nearest_tenacity(problem)
    backoffs, ticks = tenacity_setting._backoffs(problem.costs)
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
    noise = json.dumps({"timeout": 0.02, "repeats": [1, 0, 0], "settle_seconds": [[0, 1]]})
    bare, checked = advise("--tools", file, "--noise", noise)["tools"]
    # Half have landed. A check costs 0.02, and so does the call that the other half need.
    assert (bare["value"], checked["value"]) == pytest.approx((0, 0.97))
    assert bare["worth"]["check"] == pytest.approx({"per_incident": 0.97, "per_1000_calls": 19.4})
    assert bare["worth"]["key"]["per_incident"] == pytest.approx(0.98)
    assert list(checked["worth"]) == ["settles_within", "key", "fallback"]


def test_settles_within_comes_from_the_tools_file(advise, recov, tmp_path):
    (file := tmp_path / "tools.yaml").write_text(
        "tools:\n  a: {effect: write, check: find}\n"
        "  b: {effect: write, check: find, settles_within: 10}\n"
        "  c: {effect: write, check: find, settles_within: 90}\n  d: {settles_within: 5}\n"
    )
    options = "--tools", file, "--noise", '{"timeout": 0.1, "landed": 0.5}'
    found = advise(*options)
    a, b, *_ = tools = found["tools"]
    assert [each["settles_within"] for each in tools] == [None, 10, 90, None, 5]
    assert a["worth"]["settles_within"]["seconds"] == 10
    assert a["worth"]["settles_within"]["per_incident"] == pytest.approx(b["value"] - a["value"])
    counts = [each["duplicates_per_1000_calls"] for each in (a, b)]
    assert [each["schedule"] for each in counts] == pytest.approx([5, 0])
    assert [each["present"] for each in counts] == pytest.approx([50, 50])
    _, slow, assumed = found["tool_notes"]
    assert slow.startswith("For 'c', settles_within is past the deadline")
    assert assumed.endswith("profile: glitch_landed, outage_landed and settle_seconds.")
    assert recov.ok("advise", *options).count("To remove the risk, declare settles_within") == 1
    assert "'d' has settles_within" in recov("advise", *options, "--effect", "d=read")[2]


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
        "def tools(): return [live.Tool(pay, 'write', check=paid, settles_within=4)]\n"
    )
    (pay,) = advise("--tools", file, "--noise", '{"timeout": 0.1}')["tools"]
    assert (pay["tool"], pay["check"], pay["settles_within"]) == ("pay", True, 4)
    assert pay["schedule"][0]["steps"][0] == {"seconds": 4, "action": "VERIFY"}


def test_outages_of_minutes_ask_for_a_longer_deadline(advise):
    options = "--noise", json.dumps(MINUTES), "--effect", "look=read"
    (note,) = advise(*options)["tool_notes"]
    assert "90% of outages" in note
    longer = advise(*options, *shlex.split(note[note.index("--deadline") : -1]))
    assert longer["tools"][0]["schedule"][0]["steps"][-1]["seconds"] == 400
    assert not longer["tool_notes"]


def test_a_tools_name_stays_text(recov):
    out = recov.ok("advise", "--noise", '{"gone": 0.1}', "--effect", "[red]\x1b[2J=read")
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
    printed = recov.ok("fit", log, "--out", noise := tmp_path / "my noise.json")
    command = shlex.split(printed.splitlines()[-1].partition(": recov ")[2])
    assert "look (if a write): 100.0 incidents" in recov.ok(*command)
    assert {"rules", "notes", "playbook", "current", "tools"} <= advise("--noise", noise).keys()
