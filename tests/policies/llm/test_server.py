import itertools
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from llm_support import KEY, follows_the_plan, stubborn
from model_server import completion, serving
from support import ROOT

from recov_env import compare, evaluate
from recov_env.policies.llm.config import LlmConfig
from recov_env.policies.loading import load_plan_policy

pytestmark = pytest.mark.filterwarnings("ignore:small sample")


def stored(folder):
    with closing(sqlite3.connect(folder / "records.sqlite")) as database:
        return {
            n: json.loads(data) for n, data in database.execute("SELECT number, data FROM records")
        }


@pytest.mark.slow
def test_native_calls_score_as_the_same_numeric_policy_and_are_stored(policy, tmp_path):
    seen = []
    with serving(
        lambda body, headers: seen.append((body, headers)) or follows_the_plan(body)
    ) as url:
        report = evaluate(
            policy(url, request={"top_p": 0.5, "temperature": None}),
            episodes=30,
            out=tmp_path / "run",
        )
    body, headers = seen[0]
    episode = stored(tmp_path / "run")[0]
    assert compare(report, evaluate(stubborn, episodes=30)).err == 0
    assert report.tokens == {"prompt": 10 * len(seen), "completion": 2 * len(seen)}
    assert (body["top_p"], "temperature" in body, body["tools"][-1]["function"]["name"]) == (
        0.5,
        False,
        "give_up",
    )
    assert headers["Authorization"] == f"Bearer {KEY}"
    assert {episode["messages"][place]["role"] for place in episode["turns"]["message"]} == {"tool"}
    assert len({len(column) for column in episode["turns"].values()}) == 1


@pytest.mark.parametrize(
    ("mode", "reply", "outcome"),
    [
        ("decision", "<think>call?</think>I could wait. Action: Give up", "quit"),
        ("decision", "Hmm.", "out_of_budget"),
        ("prompted", '```{"name": "finish"}```', "false_claim"),
    ],
)
def test_the_other_modes_send_plain_messages(policy, mode, reply, outcome):
    seen = []
    with serving(
        lambda body, _: seen.append(body) or completion({"content": reply}, usage=False)
    ) as url:
        report = evaluate(policy(url, mode=mode), episodes=2)
    assert (report.outcomes[outcome], report.tokens) == (1, None)
    assert "tools" not in seen[-1]
    assert {message["role"] for message in seen[-1]["messages"]} <= {"system", "user", "assistant"}


def test_episodes_run_at_the_same_time(policy):
    together = threading.Barrier(16, timeout=30)

    def answer(body, headers):
        together.wait()
        return completion({"content": "give_up()"})

    with serving(answer) as url:
        assert evaluate(policy(url, concurrency=16), episodes=16).episodes == 16


@pytest.mark.parametrize("status", [429, 500, 503])
def test_passing_trouble_is_retried_and_never_scored(policy, status):
    count = itertools.count()

    def flaky(body, headers):
        return (
            (status, {}, {"Retry-After": "0.001"})
            if next(count) % 3 == 0
            else follows_the_plan(body)
        )

    with serving(flaky) as url:
        report = evaluate(policy(url, retries=1, concurrency=1), episodes=5)
    assert (report.left_out, report.err) == ({}, evaluate(stubborn, episodes=5).err)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "reason", "requests"),
    [
        ((400, {"error": {"code": "context_length_exceeded"}}, {}), "context_overflow", 1),
        ((400, {"error": {"message": "rate limit"}}, {}), "http_400", 1),
        ((502, {}, {"Retry-After": "0.001"}), "http_502", 2),
        ((200, {"error": "busy"}, {"Retry-After": "0.001"}), "bad_reply", 2),
        (completion({"content": "finish()"}, finish="content_filter"), "content_filter", 1),
        (completion({"content": "finish()"}, finish="length"), "max_tokens", 1),
        (None, "timeout", 2),
    ],
)
def test_a_lost_episode_is_counted_and_is_played_again_on_resuming(
    policy, tmp_path, failure, reason, requests
):
    first, failed = [], []

    def loses_the_first_task(body, headers):
        if body["messages"][1]["content"] == "Hello.":
            return completion({"content": "Hello."})
        first.append(body["messages"][1])
        if body["messages"][1] != first[0]:
            return follows_the_plan(body)
        failed.append(body)
        return failure or time.sleep(2)

    arguments = {"episodes": 4, "out": tmp_path / "run"}
    with (
        serving(loses_the_first_task) as url,
        pytest.warns(UserWarning, match=f"left out \\({reason} 1\\)"),
    ):
        report = evaluate(policy(url, retries=1, concurrency=1, timeout=1), **arguments)
    assert (report.episodes, report.left_out, len(failed)) == (3, {reason: 1}, requests)
    with serving(follows_the_plan) as url:
        resumed = evaluate(policy(url), **arguments)
    assert (resumed.left_out, resumed.err) == ({}, evaluate(stubborn, episodes=4).err)


@pytest.mark.parametrize(
    ("status", "episodes", "message"),
    [
        (401, 5, "401; check the key in OPENAI_API_KEY: no good: [key]"),
        (400, 5, "400 even to a greeting: no good: [key]"),
        (500, 99, "10 episodes in a row"),
    ],
)
def test_a_hopeless_server_stops_the_run_and_the_key_appears_nowhere(
    recov, policy, tmp_path, status, episodes, message
):
    with serving(lambda *_: (status, {"error": f"no good: {KEY}"}, {})) as url:
        code, printed, error = recov(
            "eval", policy(url), "--episodes", episodes, "--out", tmp_path / "run"
        )
    assert (code, error.count("\n")) == (2, 1)
    assert message in error
    assert KEY not in printed + error
    assert not any(KEY.encode() in path.read_bytes() for path in (tmp_path / "run").iterdir())


KILLED_IN_MID_WRITE = """
import os, signal, sys
from recov_env import evaluate
from recov_env.evaluation.run_store import Run

add, added = Run.add, []

def dying(self, series, records):
    def rows():
        yield from records
        added.append(series)
        if len(added) == 12:  # the row is written, and its transaction is still open
            os.kill(os.getpid(), signal.SIGKILL)
    add(self, series, rows())

Run.add = dying
evaluate(sys.argv[1], episodes=30, out=sys.argv[2])
"""


@pytest.mark.slow
def test_a_run_killed_in_mid_write_resumes_to_the_same_result(policy, tmp_path):
    broken, whole = tmp_path / "broken", tmp_path / "whole"
    with serving(follows_the_plan) as url:
        path = policy(url)
        killed = subprocess.run([sys.executable, "-c", KILLED_IN_MID_WRITE, path, broken])
        assert killed.returncode == -signal.SIGKILL
        assert (broken / "records.sqlite-journal").exists()
        assert evaluate(path, episodes=30, out=broken) == evaluate(path, episodes=30, out=whole)
    assert stored(broken) == stored(whole)
    assert sorted(stored(broken)) == list(range(30))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"api_key": KEY}, "did you mean 'api_key_env'"),
        ({"api_key_env": KEY}, "must be the name of a variable"),
        ({"mode": "tools"}, "'native', 'prompted' or 'decision', not 'tools'"),
        ({"dtype": "float16"}, "for the transformers back end only"),
    ],
)
def test_a_bad_config_is_named_without_showing_a_key(policy, fields, message):
    with pytest.raises(ValueError, match=message) as raised:
        LlmConfig.read(policy("http://127.0.0.1/v1", **fields))
    assert KEY not in str(raised.value)


def test_the_example_configs_are_valid(tmp_path):
    policies = shutil.copytree(ROOT / "policies", tmp_path / "policies")
    (adapter := tmp_path / "runs/paladin/adapter").mkdir(parents=True)
    (adapter / "adapter_model.safetensors").touch()
    loaded = [load_plan_policy(path) for path in policies.glob("*.yaml")]
    assert len({policy.identity() for policy in loaded}) == len(loaded) > 5


def test_a_request_may_not_replace_the_templates_arguments(policy):
    file = policy("http://127.0.0.1/v1", template={"a": 1}, request={"chat_template_kwargs": {}})
    with pytest.raises(ValueError, match="would replace template"):
        LlmConfig.read(file)
