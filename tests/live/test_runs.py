"""Stored runs, workers and W&B, and what is refused."""

import json
import subprocess
import sys

import pytest
from live_support import Shop, quietly, records_in
from support import ROOT, wandb_history

from recov_env import live


def agent(episode):
    tools = episode.tools(errors="return")
    for _ in range(2):
        tools["get_order"](7)
    tools["finish"]()


def tools():
    return Shop().tools()


def test_a_run_resumes_where_it_stopped(tmp_path):
    made = []

    def failing_once():
        made.append(None)
        return tools() if len(made) != 8 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        quietly(agent, failing_once, episodes=12, out=tmp_path)
    assert len(records_in(tmp_path)) == 7
    resumed = quietly(agent, failing_once, episodes=12, out=tmp_path, resume=True)
    assert len(made) == 8 + 5
    assert resumed == quietly(agent, tools, episodes=12)
    assert json.loads((tmp_path / "result.json").read_text()) == [resumed.to_dict()]
    with pytest.raises(ValueError, match=r"settings\.inject is 0\.3 there"):
        quietly(agent, failing_once, episodes=12, out=tmp_path, inject=0.5)


@pytest.mark.slow
def test_workers_and_threads_change_nothing(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{ROOT / 'tests'}")
    copy = eval("lambda episode: [episode.tools(errors='return')['refund'](7) for _ in 'ab']", {})
    alone, *others = (
        quietly(copy, lambda: Shop().tools(), episodes=40, **how)
        for how in ({}, {"workers": 2}, {"concurrency": 5})
    )
    assert alone.incidents > 5
    assert others == [alone, alone]


@pytest.mark.slow
def test_metrics_go_to_wandb(tmp_path):
    report = quietly(agent, tools, out=tmp_path, wandb=True, name="mine")
    (row,) = wandb_history(tmp_path)
    assert (row["err"], row["rr"], report.policy) == (report.err, report.rr, "mine")
    assert (row["duplicates"], row["undecided"]) == (0, 0)


def test_a_tool_loads_no_compiler():
    code = "import sys; from recov_env import live; live.Tool; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def numbers():
    yield 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: live.Tool("refund", "write"), "must be a function"),
        (lambda: live.Tool(Shop().refund, "delete"), "effect of refund must be one of"),
        (lambda: live.Tool(Shop().refund, "keyed"), "unknown argument 'idempotency_key'"),
        (lambda: live.Tool(Shop().refund, "write", same=["order"]), "did you mean 'order_id'"),
        (lambda: live.Tool(Shop().get_order, "read", check=abs), "only reads"),
        (lambda: live.Tool(numbers, "read"), "numbers yields"),
        (lambda: quietly(agent, []), "at least one"),
        (lambda: quietly(agent, tools() + tools()), "two tools are named"),
        (lambda: quietly(agent, tools, prompts=[7]), "prompts must be"),
        (lambda: quietly(agent, tools, inject=2), "inject must be"),
        (lambda: quietly(agent, tools, episodes=10**11), "episodes must be"),
        (lambda: quietly(agent, tools, dedline=5), "did you mean 'deadline'"),
        (lambda: quietly(agent, tools, clock="real", turn_seconds=1), "for the virtual clock"),
        (lambda: quietly(agent, tools, claims_success=True), "claims_success must be"),
        (lambda: quietly("oracle", tools), "must know which calls"),
        (lambda: quietly("playbook", tools), "does not play live"),
        (lambda: quietly(ROOT / "policies/rule.py", tools), "cannot play live"),
        (lambda: quietly("exemplar", tools), "cannot play live"),
        (lambda: quietly(lambda messages, tools: "", tools), "give prompts"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
