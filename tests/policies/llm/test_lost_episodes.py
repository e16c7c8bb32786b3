"""An episode that the model's server loses has no score, but its writes really ran."""

import json
from collections import Counter
from contextlib import contextmanager

import openai
import pytest
from llm_support import follows_the_plan, stubborn
from model_server import completion, refusal, serving

from recov_env import compare, evaluate, live
from recov_env.evaluation.gate import Gate
from recov_env.evaluation.run_store import read_run
from recov_env.evaluation.stored import load_reports

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OVERFLOW = refusal("This model's maximum context length is 10 tokens")
PROMPTS = [str(number) for number in range(30)]


@contextmanager
def refunding(lost=(), twice=()):
    """A model that refunds the order in its prompt, and whose server may then fail."""

    def answer(body, _):
        order = int(body["messages"][1]["content"])
        sent = sum(message["role"] == "tool" for message in body["messages"])
        if sent > (order in twice):
            return OVERFLOW if order in lost else completion({"content": '{"name": "finish"}'})
        call = {"name": "refund", "arguments": {"order": order}}
        return completion({"content": json.dumps(call)})

    with serving(answer) as url:
        yield url


def play(agent, refunds, **arguments):
    def refund(order: int) -> str:
        refunds[order] += 1
        return "refunded"

    tools = [live.Tool(refund, "write")]
    return live.evaluate(agent, tools, prompts=PROMPTS, episodes=30, **{"inject": 0} | arguments)


def test_its_duplicates_are_counted_stored_and_fail_the_gate(policy, tmp_path):
    refunds, out = Counter(), tmp_path / "run"
    with refunding(lost=[7], twice=[7]) as url:
        first = play(policy(url), refunds, out=out)
        resumed = play(policy(url), refunds, out=out, resume=True)
    assert (refunds.total(), refunds[7]) == (31, 2)
    for report in first, resumed, *load_reports(out):
        assert (report.episodes, report.left_out) == (29, {"context_overflow": 1})
        assert (report.writes, report.duplicates) == (30, 1)
        assert "made 1 duplicate" in Gate(max_duplicates=0).judge([report]).failures[0]
    with read_run(out) as (_, run):
        roles = [message["role"] for message in run.records("lost/0")[7]["messages"]]
    assert roles.count("tool") == 2


def test_so_are_those_of_an_agent_with_its_own_loop():
    def agent(episode):
        refund = episode.tools()["refund"]
        refund(1)
        if episode.prompt == "7":
            refund(1)
            openai.OpenAI(base_url=url).chat.completions.create(model="m", messages=[])

    with serving(lambda *_: OVERFLOW) as url:
        report = play(agent, Counter())
    assert (report.left_out, report.duplicates) == ({"model_server": 1}, 1)


def test_resuming_gives_no_score_to_a_run_that_lost_too_many(policy, tmp_path):
    refunds = Counter()
    with refunding(lost=range(4)) as url, pytest.raises(OSError, match="4 of 30"):
        play(policy(url), refunds, out=tmp_path / "run")
    with refunding() as url, pytest.raises(OSError, match=r"4 of 30.*in another folder"):
        play(policy(url), refunds, out=tmp_path / "run", resume=True)
    assert refunds == Counter(range(4))


def test_live_runs_are_compared_on_the_episodes_that_both_played(policy):
    reports = []
    for lost in (), range(3):
        with refunding(lost) as url:
            reports.append(play(policy(url), Counter(), inject=0.7))
    assert reports[0].err != reports[1].err
    for gap in compare(*reports), compare(*reversed(reports)):
        assert (gap.err, gap.rr, gap.err_writes, gap.tokens_per_episode) == (0, 0, 0, 0)


def test_plan_runs_are_compared_on_the_episodes_that_both_played(policy):
    answers = iter([OVERFLOW])
    with serving(lambda body, _: next(answers, None) or follows_the_plan(body)) as url:
        report = evaluate(policy(url), episodes=12, noise=0.6)
    whole = evaluate(stubborn, episodes=12, noise=0.6)
    assert (report.episodes, report.err != whole.err) == (11, True)
    assert compare(report, whole).err == pytest.approx(0)
