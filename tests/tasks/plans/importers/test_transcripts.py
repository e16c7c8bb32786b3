import json

import gymnasium as gym
import pytest

from recov_env import Action


def exchange(name, arguments, result, call_id="same"):
    call = {"id": call_id, "function": {"name": name, "arguments": json.dumps(arguments)}}
    content = result if isinstance(result, str) else json.dumps(result)
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": content},
    ]


MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Refund order 17."}]},
    *exchange("think", {"thought": "hm"}, ""),
    *exchange("get_order", {"order": 71}, "Error: no such order"),
    *exchange("get_order", {"order": 17}, {"payments": [{"id": "P-901"}], "main": "P-901"}),
    *exchange(
        "send_refund", {"items": [{"payment": "P-901"}], "note": "With apologies"}, {"id": 5}
    ),
    {"role": "user", "content": "Is it done?"},
    *exchange("get_refund", {"id": 5}, {"state": "sent"}),
]


def written(tmp_path, text):
    (tmp_path / "runs.jsonl").write_text(text)
    return tmp_path / "runs.jsonl"


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(MESSAGES, indent=1),
        json.dumps({"messages": MESSAGES}),
        json.dumps([{"traj": MESSAGES, "reward": 1.0}]),
        json.dumps([MESSAGES]),
        "\n".join(map(json.dumps, MESSAGES)),
    ],
    ids=["alone", "object", "array of objects", "array of lists", "a message a line"],
)
def test_a_transcript_becomes_a_plan_with_its_data_flow(imported, tmp_path, text):
    (task,), summary = imported("openai", written(tmp_path, text))
    assert [(s.tool, s.effect, s.uses, s.free) for s in task.steps] == [
        ("get_order", "read", None, None),
        ("send_refund", "write", {"items.0.payment": "payments.0.id"}, ("note",)),
        ("get_refund", "read", {"id": "id"}, None),
    ]
    assert task.prompt.startswith("Refund order 17.\n\nIs it done?")
    assert (task.answer, summary["dropped_calls"]) == (("state",), 2)
    assert task.tools[0]["function"]["parameters"]["properties"] == {"order": {"type": "number"}}


def test_free_text_may_differ_and_a_stale_value_has_no_true_copy(imported, tmp_path):
    _, summary = imported("openai", written(tmp_path, json.dumps(MESSAGES)))
    env = gym.make(
        "ToolRecoveryChat-v0", tasks=summary["out"], split="all", noise={"stale": 1}
    ).unwrapped
    env.reset(seed=0)
    assert "P-901" not in env.step(env.tool_call(Action.CALL))[0]
    env.step('get_order(order="17")')
    assert env.step('send_refund(items=[{"payment": "P-1"}], note="Sorry")')[4]["slips"] == [
        "bad_arguments"
    ]
    assert env.step('send_refund(items=[{"payment": "p-901"}], note="Sorry")')[4]["slips"] == []


def test_free_text_is_a_reread_only_when_it_is_repeated(imported, tmp_path):
    messages = [{"role": "user", "content": "Look into two things."}]
    messages += exchange("search", {"q": "first topic"}, {}) + exchange(
        "search", {"q": "other"}, {}
    )
    _, summary = imported("openai", written(tmp_path, json.dumps(messages)))
    env = gym.make("ToolRecoveryChat-v0", tasks=summary["out"], split="all", noise=0).unwrapped
    for second, outcome in (("b", "success"), ("a", "false_claim")):
        env.reset(seed=0)
        assert env.step(f'search(q="a") search(q="{second}") finish()')[4]["outcome"] == outcome


def test_parallel_results_are_paired_by_id(imported, tmp_path):
    (first, one), (second, two) = (
        exchange("get_a", {}, {"n": 1}, "a"),
        exchange("get_b", {}, {"n": 2}, "b"),
    )
    both = first | {"tool_calls": first["tool_calls"] + second["tool_calls"]}
    (task,), _ = imported("openai", written(tmp_path, json.dumps([MESSAGES[1], both, two, one])))
    assert [step.result for step in task.steps] == [{"n": 1}, {"n": 2}]


def test_every_record_is_imported_or_skipped_with_its_reason(imported, tmp_path):
    lines = {
        "marked as failed": json.dumps({"messages": MESSAGES, "success": False}),
        "not valid JSON": '{"messages": [',
        "no calls": json.dumps({"messages": MESSAGES[:2]}),
        "none of its calls worked": json.dumps({"messages": MESSAGES[:6]}),
        "role must be one of": json.dumps([{"role": "narrator", "content": "Hi"}, *MESSAGES]),
        "reward must be a number": json.dumps({"messages": MESSAGES, "reward": "n/a"}),
        "not a transcript": '{"log": 1}',
        "is reserved": json.dumps([MESSAGES[1], *exchange("wait", {}, "ok")]),
    }
    good = [json.dumps({"task_id": 3, "trial": n, "traj": MESSAGES}) for n in range(8)]
    tasks, summary = imported("openai", written(tmp_path, "\n".join([*lines.values(), *good])))
    assert (len(tasks), len({task.split for task in tasks}), len(summary["skipped"])) == (8, 1, 8)
    for number, reason in enumerate(lines, 1):
        assert any(f"line {number}: " in line and reason in line for line in summary["skipped"])


@pytest.mark.parametrize(
    ("tool", "error", "is_resent", "is_imported"),
    [
        ("send_refund", "Error: the request timed out", False, False),
        ("send_refund", "Error: HTTP 502 Bad Gateway", False, False),
        ("send_refund", "Error: the request timed out", True, True),
        ("send_refund", "Error: HTTP 429 Too Many Requests", False, True),
        ("send_refund", "Error: this order is not refundable", False, True),
        ("send_refund", "Error: flight HAT030 not available on date 2024-05-13", False, True),
        ("get_order", "Error: the request timed out", False, True),
    ],
)
def test_a_run_is_skipped_if_a_write_may_hide_behind_an_error(
    imported, tmp_path, tool, error, is_resent, is_imported
):
    calls = [*exchange(tool, {}, error), *exchange(tool if is_resent else "get_refund", {}, "ok")]
    runs = [{"id": "sound", "messages": MESSAGES}, {"id": "it", "messages": MESSAGES[:2] + calls}]
    tasks, summary = imported("openai", written(tmp_path, json.dumps(runs)))
    assert len(tasks) == 1 + is_imported
    assert is_imported or "send_refund may have taken effect" in summary["skipped"][0]
