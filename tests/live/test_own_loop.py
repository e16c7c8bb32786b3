"""An agent with its own loop plays live, and is refused on a plan."""

import asyncio
import json
import shutil
import threading
from contextlib import suppress

import pytest
from live_support import GONE, MAY_HAVE_LANDED, Shop, once, outcome_of, quietly, rate_limit
from support import EXAMPLES

from recov_env import Episode, compare, evaluate, faults, live
from recov_env.evaluation.stored import load_reports

POINTS_TO_LIVE = r'runs its own loop.*live\.evaluate\(agent, "operations"\).*recov live.*a Domain'


def named(episode):
    episode.tools(errors="return")["get_order"](7)


def typed(ep: "Episode"):
    named(ep)


async def awaited(ep):
    named(ep)


@pytest.mark.parametrize("agent", [named, typed, awaited])
@pytest.mark.parametrize(
    "arguments", [{}, {"chat": True}, {"exact": True}, {"wrap": lambda env: env}]
)
def test_it_is_refused_on_a_plan_before_anything_is_stored(agent, arguments, tmp_path):
    with pytest.raises(ValueError, match=POINTS_TO_LIVE):
        evaluate(agent, out=tmp_path / "run", **arguments)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["eval", "law", "advise --current", "paladin compare"])
def test_each_command_on_plans_refuses_its_file(command, recov, tmp_path):
    (tmp_path / "agent.py").write_text("def agent(ep): pass")
    status, _, error = recov(*command.split(), tmp_path / "agent.py")
    assert (status, "recov live AGENT.py --tools operations" in error) == (2, True)


def test_one_that_passed_for_a_policy_is_pointed_to_live_too():
    with pytest.raises(TypeError, match=r"for \.tools; .* live\.evaluate"):
        evaluate(lambda ep: ep.tools(), episodes=1)


@pytest.mark.parametrize("agent", [named, typed, awaited, lambda ep: named(ep)])
def test_it_plays_live_whatever_its_argument_is_called(agent):
    assert outcome_of(once(agent, Shop().tools(), GONE)) == "gave_up"


@pytest.mark.filterwarnings("ignore:small sample")
@pytest.mark.parametrize("name", ["own-loop-v1", "plan-mcp-v1"])
def test_a_run_that_was_stored_on_a_plan_opens_whole(name, recov, tmp_path):
    run = shutil.copytree(EXAMPLES / name, tmp_path / "run")
    (stored,), (report,) = json.loads((run / "result.json").read_text()), load_reports(run)
    assert json.loads(json.dumps(report.to_dict())) == stored
    assert compare(report, report).err == 0
    assert recov("report", run, "--out", tmp_path / "a.html")[0] == 0
    page = (tmp_path / "a.html").read_text("utf-8")
    assert all(text in page for text in ["worst episodes", "give_up(", *stored["warnings"]])
    options = "--episodes", stored["episodes"], "--noise", json.dumps(stored["settings"]["noise"])
    assert recov("eval", "oracle", *options, "--baseline", run)[0] == 0


@pytest.mark.parametrize(
    ("noise", "kind", "statuses", "retry_after"),
    [
        ({"glitch": 1}, faults.GlitchError, {None}, None),
        ({"timeout": 1}, faults.ToolTimeoutError, {408, 504}, None),
        ({"outage": 1}, faults.OutageError, {500, 502, 503}, None),
        (rate_limit(10), faults.RateLimitError, {429}, 10),
        ({"auth": 1}, faults.AuthError, {401}, None),
        ({"auth": 1, "opaque": 1}, faults.ToolError, {None}, None),
        ({"schema_drift": 1}, faults.SchemaDriftError, {400, 422}, None),
        (GONE, faults.GoneError, {403, 410}, None),
    ],
)
def test_faults_are_typed_exceptions(noise, kind, statuses, retry_after):
    shop, caught = Shop(), []

    def agent(episode):
        try:
            episode.tools()["get_order"](7)
        except faults.ToolError as error:
            caught.append(error)

    tool = live.Tool(shop.get_order, "read", reauth=shop.log_in, inspect=shop.describe)
    assert outcome_of(once(agent, [tool], {"opaque": 0, **noise})) == "gave_up"
    assert (type(caught[0]), caught[0].retry_after) == (kind, retry_after)
    assert caught[0].status in statuses


def test_the_message_of_a_crash_is_not_stored(tmp_path):
    def agent(episode):
        raise KeyError("sk-secret")

    (mishap,) = once(agent, Shop().tools(), GONE, out=tmp_path).mishaps
    assert mishap.startswith("raised KeyError at line")
    assert not any(b"sk-secret" in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.slow
def test_an_agent_whose_worker_thread_meets_the_end_has_not_hung():
    done = threading.Event()

    def agent(episode):
        def retry():
            with suppress(BaseException):
                while True:
                    episode.tools(errors="return")["get_order"](7)

        threading.Thread(target=retry).start()
        done.wait()  # for a result that never comes

    report = once(agent, Shop().tools(), GONE)
    done.set()
    assert report.mishaps == {"was stopped after 50 calls in one incident": 1}


def test_err_and_err_rollout_disagree_when_an_agent_knows_too_much():
    shop = Shop()

    def clairvoyant(episode):
        shop.refunds.clear()
        while not shop.refunds:
            episode.tools(errors="return")["refund"](7)
        episode.tools()["finish"]()

    tools = [live.Tool(shop.refund, "write")]
    report = quietly(clairvoyant, tools, episodes=150, inject=1, noise=MAY_HAVE_LANDED)
    assert report.err_rollout < 0 < report.err
    assert any("disagree" in warning for warning in report.warnings)


def test_a_frameworks_run_sync_finds_the_same_event_loop_in_each_episode():
    loops = set()
    report = quietly(
        lambda episode: loops.add(asyncio.get_event_loop()), Shop().tools(), episodes=3
    )
    assert (len(loops), report.mishaps) == (1, {})
