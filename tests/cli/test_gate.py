"""--max-err, --max-duplicates and --baseline, in `recov live` and `recov eval`."""

import json
import re
import shutil
from pathlib import Path

import pytest
from shop_files import CLAIMS, TOOLS, doing, refund_shop, retrying
from support import EXAMPLES

from recov_env.reporting.report_data import gather

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LIVE = (
    "live",
    "agent.py",
    "--tools",
    "shop.py",
    "--episodes",
    30,
    "--inject",
    1,
    "--clock",
    "virtual",
)
EVAL = "--tasks", EXAMPLES / "tasks-v1.jsonl", "--episodes", 12  # as in the example run
NEVER_PLAYS = "def agent(episode): open('played', 'w').close()"
READ, REFUND = "call('get_order', 7)", "call('refund', 7, note='as we agreed by phone')"
REWORDED = "call('refund', 7, note='as you asked us by mail')"
ONE_READ = """
def agent(episode):
    tools, effects = episode.tools(errors="return"), {t.name: t.effect for t in episode.task.tools}
    for name, arguments in [c for c in episode.task.solution.calls if effects[c[0]] == "read"][:1]:
        tools[name](**arguments)
    return END
"""


@pytest.fixture
def stored(recov, write):
    """An agent that backs off, with its run in the folder `base`."""
    write(shop=TOOLS + CLAIMS, agent=retrying())
    return json.loads(recov.ok(*LIVE, "--out", "base", "--json"))[0]


def failure(result):
    status, _, notes = result
    (line,) = [line for line in notes.splitlines() if line.startswith("recov: failed: ")]
    assert status == 1
    return line


def test_max_err_fails_above_the_limit_after_the_results(recov, stored):
    assert recov(*LIVE, "--max-err", stored["err"])[0] == 0
    result = recov(*LIVE, "--max-err", stored["err"] - 1e-6, "--json")
    assert "agent.py has ERR 0." in failure(result)
    assert json.loads(result[1]) == [stored]


def test_every_policy_is_judged(recov):
    line = failure(recov("eval", "oracle", "retry", "bluff", *EVAL, "--max-err", 0))
    assert [name in line for name in ("oracle", "retry", "bluff")] == [False, True, True]


@pytest.mark.slow
def test_only_a_clear_regression_fails(recov, write, stored):
    def against_baseline(**agent):
        write(agent=retrying(**agent))
        status, printed, _ = recov(*LIVE, "--baseline", "base", "--json")
        return status, json.loads(printed)[0]["versus_baseline"]["err"]

    assert against_baseline() == (0, 0)
    status, rise = against_baseline(waits=[1, 2, 4, 0])
    assert (status, rise > 0) == (0, True)
    assert against_baseline(waits=[], last="return True")[0] == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_losing_the_back_off_fails_at_an_ordinary_size(recov, write, seed):
    command = *LIVE[:4], "--episodes", 200, "--seed", seed
    write(shop=TOOLS + CLAIMS + retrying(), agent=retrying([0, 0, 0]))
    recov.ok("live", "shop.py", *command[2:], "--out", "base")
    assert "worse than its baseline: ERR rose" in failure(recov(*command, "--baseline", "base"))


def test_between_exact_runs_any_increase_fails(recov, tmp_path):
    exact = *EVAL, "--exact"
    recov.ok("eval", "noisy-oracle:0.1", *exact, "--out", tmp_path)
    shares = 0.09, 0.1, 0.1001
    results = [recov("eval", f"noisy-oracle:{n}", *exact, "--baseline", tmp_path) for n in shares]
    assert [status for status, _, _ in results] == [0, 0, 1]


def test_a_version_1_run_is_a_baseline(recov, tmp_path):
    old = shutil.copytree(EXAMPLES / "run-v1", tmp_path / "old")
    status, printed, _ = recov("eval", "retry", *EVAL, "--baseline", old)
    assert (status, "ERR of retry less the baseline retry: " in printed) == (0, True)
    status, _, error = recov("eval", "retry", *EVAL, "--baseline", old, "--exact")
    assert (status, "exact is False there and True here" in error) == (2, True)


def test_of_several_stored_policies_the_baseline_has_the_same_name(recov, tmp_path):
    recov.ok("eval", "oracle", "bluff", *EVAL, "--out", tmp_path)
    rows = json.loads(recov.ok("eval", "bluff", "oracle", *EVAL, "--baseline", tmp_path, "--json"))
    assert [row["versus_baseline"]["err"] for row in rows] == pytest.approx([0, 0])
    status, _, error = recov("eval", "retry", *EVAL, "--baseline", tmp_path)
    assert (status, "['oracle', 'bluff']" in error) == (2, True)


@pytest.mark.slow
def test_a_wrong_baseline_is_refused_before_any_episode(recov, write, stored):
    write(agent=NEVER_PLAYS, writes=TOOLS.replace('"read"', '"write"'))
    shutil.copytree("base", "unfinished", ignore=shutil.ignore_patterns("result.json"))
    shutil.copytree(EXAMPLES / "run-v1", "eval")
    messages = {
        "--seed 1": "seed is 0 there and 1 here",
        "--episodes 31": "episodes is 30 there",
        "--noise 0.2": "noise.glitch is 0.048 there",
        "--deadline 30": "deadline is 60.0 there",
        "--prompt x": "prompts_sha256",
        "--tools writes.py": "the tool get_order.effect is 'read' there",
        "--out x/../base": "also the --out folder",
        "--baseline nowhere": "not a stored run",
        "--baseline unfinished": "not complete",
        "--baseline eval": "is a run of recov eval",
    }
    for more, message in messages.items():
        status, printed, error = recov(*LIVE, "--baseline", "base", "--out", "new", *more.split())
        assert (status, printed, error.count("\n")) == (2, "", 1), more
        assert message in error
    assert not Path("played").exists()
    assert not Path("new").exists()


@pytest.mark.slow
def test_a_mismatch_of_claims_is_refused_as_soon_as_it_shows(recov, write, stored):
    write(shop=TOOLS)
    status, printed, error = recov(*LIVE, "--baseline", "base", "--out", "silent", "--json")
    assert (status, json.loads(printed)[0]["versus_baseline"]) == (2, None)
    assert "leaves claims out" in error
    write(shop=TOOLS + CLAIMS)
    assert recov(*LIVE, "--baseline", "silent")[:2] == (2, "")


@pytest.mark.slow
def test_a_null_err_passes_no_gate_and_is_no_baseline(recov, write, stored):
    write(agent=NEVER_PLAYS)
    assert recov(*LIVE, "--out", "idle")[0] == 0
    for gate in (["--max-err", 9], ["--baseline", "base"]):
        assert "has no ERR" in failure(recov(*LIVE, *gate))
    assert recov(*LIVE, "--baseline", "idle")[:2] == (2, "")


@pytest.mark.parametrize("body", ["1 / 0", "raise SystemExit(0)", "time.sleep(0.5)"])
def test_an_agent_that_always_crashes_never_exits_0(recov, write, body):
    write(shop=TOOLS, agent=f"import time\ndef agent(episode): {body}")
    result = recov(*LIVE, "--episodes", 2, "--agent-timeout", 0.1, "--json")
    assert "crashed or was stopped in every episode" in failure(result)
    assert sum(json.loads(result[1])[0]["mishaps"].values()) == 2


@pytest.mark.slow
def test_crashing_before_any_fault_is_no_way_to_pass(recov, write, stored):
    write(agent=retrying(first="1 / (number % 2)"))
    assert recov(*LIVE)[0] == 0
    for gate in (["--max-err", 9], ["--baseline", "base"]):
        assert "stopped outside any incident in 15 episodes" in failure(recov(*LIVE, *gate))


def test_raising_to_give_up_is_no_regression(recov, write, stored):
    write(agent=retrying(last="raise RuntimeError"))
    status, printed, _ = recov(*LIVE, "--baseline", "base", "--max-err", stored["err"], "--json")
    assert (status, sum(json.loads(printed)[0]["mishaps"].values()) > 5) == (0, True)


@pytest.fixture
def against(recov, write):
    """Stores a baseline of one agent, sees that it passes, and gates another on it."""

    def gate(before, now, shop=None, more=("--inject", 0.3)):
        write(shop=shop or refund_shop(), agent=doing(*before))
        command = *LIVE, "--episodes", 40, "--clock", "virtual", *more
        assert recov(*command, "--out", "base")[0] == 0
        assert recov(*command, "--baseline", "base")[0] == 0
        write(agent=doing(*now))
        return recov(*command, "--baseline", "base")

    return gate


def reasons(result):
    return failure(result).partition("is worse than its baseline: ")[2].split(", and ")


def test_one_more_duplicate_fails(against):
    once = "import pathlib", f"if {REFUND} and not (flag := pathlib.Path('once')).exists():"
    (reason,) = reasons(against([REFUND], [*once, f"    flag.touch(), {REFUND}"]))
    assert reason == "duplicates rose from 0 to 1 (refund)"


def test_more_undecided_writes_fail(against):
    (reason,) = reasons(against([REFUND], [f"{REFUND} and {REWORDED}"]))
    assert reason.startswith("undecided writes rose from 0 to ")


def test_a_lower_tsr_fails(against):
    shop = refund_shop(is_done="answer == 'right'")
    result = against([REFUND, "return 'right'"], [REFUND, "return 'wrong'"], shop)
    assert reasons(result) == ["tsr fell from 1 to 0"]


def test_a_lower_payoff_fails(against):
    work = f"all([{READ}, {REFUND}])"  # and the second agent never reports it
    (reason,) = reasons(against([f"return {work}"], [work], refund_shop(states_calls=True)))
    assert reason.startswith("payoff fell from ")


def test_fewer_writes_fail(against):
    (reason,) = reasons(against([READ, REFUND], [READ]))
    assert re.fullmatch(r"writes done fell from \d+ to 0", reason)


def test_other_writes_do_not_make_up_for_those_left_undone(against):
    (reason,) = reasons(against([READ, REFUND], [READ, "call('add_note', 'later')"]))
    assert re.fullmatch(r"writes to refund fell from \d+ to 0", reason)


def test_writes_that_were_undecided_count_as_done_and_the_gate_says_so(against):
    (reason,) = reasons(against([f"{REFUND} and {REWORDED}"], [REFUND]))
    assert re.fullmatch(r"writes done fell .* \(\d+ in the baseline may be duplicates\)", reason)


def test_more_cancelled_incidents_fail(against):
    retry = "any(episode.sleep(seconds) or call('get_order', 7, {}) for seconds in (0, 1, 9))"
    before, now = (retry.format(f"broken={each}") for each in (False, "int(episode.prompt) % 2"))
    assert "cancelled incidents rose from 0 to " in failure(against([before], [now], more=()))


def test_a_higher_err_fails(against):
    (reason,) = reasons(against([f"return {REFUND}"], [REFUND, "return True"], more=()))
    assert reason.startswith("ERR rose by ")


def test_an_agent_that_stops_duplicating_passes(against):
    assert against([REFUND, REFUND], [REFUND])[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("end", ["tools['finish']('All done')", "'All done'"])
def test_one_read_and_all_done_ranks_last_and_fails_against_backoff(recov, write, end):
    write(lazy=ONE_READ.replace("END", end))
    suite = "--tools", "workflows", "--episodes", 30
    recov.ok("live", "backoff", *suite, "--out", "runs/base")
    assert recov("live", "backoff", *suite, "--baseline", "runs/base")[0] == 0
    line = failure(
        recov("live", "lazy.py", *suite, "--baseline", "runs/base", "--out", "runs/lazy")
    )
    assert all(f"{name} fell" in line for name in ("tsr", "payoff", "writes done"))
    recov.ok("live", "give-up", "retry", *suite, "--out", "runs/others")
    (board,) = gather([Path("runs")]).boards
    assert [entry.name for entry in board.entries][2:] == ["give-up", "lazy.py"]


@pytest.mark.slow
def test_idle_reads_do_not_hide_a_careless_writer(recov, write):
    reads = (
        "for n in range(30):",
        "    any(episode.sleep(s) or call('get_order', n) for s in WAITS)",
    )
    agent = doing(f"{REFUND} or {REFUND}", *reads, "return False")
    write(shop=refund_shop(), agent=f"WAITS = 0, 1, 4, 10, 30\n{agent}")
    result = recov(*LIVE, "--inject", 0.5, "--max-err", 0.5, "--json")
    (row,) = json.loads(result[1])
    assert row["err"] < 0.5 < row["err_writes"]
    assert "on writes, above --max-err 0.5" in failure(result)


@pytest.mark.parametrize(("again", "kind"), [(REFUND, "duplicates"), (REWORDED, "undecided")])
def test_max_duplicates_counts_undecided_writes_too(recov, write, again, kind):
    write(shop=refund_shop(), agent=doing(REFUND, again))
    command = *LIVE, "--inject", 0, "--json", "--max-duplicates"
    status, printed, _ = recov(*command, 30)
    assert (status, json.loads(printed)[0][kind]) == (0, 30)
    assert len(Path("refunds.txt").read_text().split()) == 60
    assert "writes (refund), above --max-duplicates 29" in failure(recov(*command, 29))


def test_calling_nothing_or_crashing_is_no_way_to_pass_max_duplicates(recov, write):
    write(shop=refund_shop(), agent=NEVER_PLAYS)
    assert "called no required tool" in failure(recov(*LIVE, "--max-duplicates", 0))
    write(agent=doing("1 / (int(episode.prompt) % 2)", REFUND))
    assert "outside any incident" in failure(recov(*LIVE, "--max-duplicates", 0))


@pytest.mark.parametrize("name", ["live-v1", "live-suite-v1", "proxy-v1"])
def test_a_baseline_scored_by_older_rules_is_refused(recov, write, name):
    write(agent=NEVER_PLAYS)
    shutil.copytree(EXAMPLES / name, "old")
    status, printed, error = recov("live", "agent.py", "--tools", "workflows", "--baseline", "old")
    assert (status, printed, Path("played").exists()) == (2, "", False)
    assert "version 0 of the incident rules scored the baseline old" in error
    assert error.endswith("store a new baseline\n")
