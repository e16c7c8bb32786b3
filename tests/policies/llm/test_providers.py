"""Servers that cut, fail, truncate and refuse as real providers do. Only the model is scored."""

import itertools
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from llm_support import follows_the_plan, stubborn
from model_server import completion, refusal, serving, strictly

from recov_env import evaluate, live
from recov_env.evaluation.stored import load_reports
from recov_env.policies.llm.strict import StrictRequest
from recov_env.reporting.report_data import gather

pytestmark = pytest.mark.filterwarnings("ignore:small sample")

SOON = {"Retry-After": "0.001"}


def calling(name, arguments=None, **more):
    function = {"name": name, "arguments": json.dumps(arguments or {})}
    return {"content": None, "tool_calls": [{"id": "x", "function": function, **more}]}


def message_of(answer):
    return answer[1]["choices"][0]["message"]


def assert_scored_as_stubborn(path, episodes=4, **arguments):
    report = evaluate(path, episodes=episodes, noise=0.6, **arguments)
    true = evaluate(stubborn, episodes=episodes, noise=0.6)
    assert (report.left_out, report.err) == ({}, true.err)
    assert true.err > 0


def live_run(path, sent, episodes=3, **arguments):
    def send(to: str) -> str:
        sent.append(to)
        return "sent"

    tools, prompts = [live.Tool(send, "write")], ["Send it."]
    return live.evaluate(path, tools, prompts=prompts, episodes=episodes, inject=0, **arguments)


# Cut replies

SEND = '{"name": "send", "arguments": {"to": "all"}}'


@pytest.mark.parametrize(
    ("reply", "fields"),
    [
        (completion({"content": f"<think>Maybe {SEND}"}, finish="length"), {}),
        (completion({"reasoning_content": SEND}, finish="length"), {"score_cut_replies": True}),
        (completion({"content": SEND[:-1]}, finish="MAX_TOKENS"), {}),
        (completion(calling("send", {"to": "a"}), finish="tool_calls"), {"max_tokens": 2}),
        (completion({"content": f"Recovery: {SEND}"}, finish="length"), {"agent": "paladin"}),
    ],
)
def test_a_cut_reply_is_not_acted_on(policy, reply, fields):
    sent = []
    with serving(lambda *_: reply) as url, pytest.raises(OSError, match="Raise max_tokens"):
        live_run(policy(url, **fields), sent)
    assert sent == []


@pytest.mark.filterwarnings("ignore:no required tool")
def test_cut_replies_can_be_scored_but_not_the_calls_in_their_thoughts(policy):
    reply = completion({"content": f"Well, <think>{SEND}"}, finish="length")
    with serving(lambda *_: reply) as url:
        assert live_run(policy(url, score_cut_replies=True), sent := []).episodes == 3
    assert sent == []


@pytest.mark.parametrize("limit", ["max_tokens", "max_completion_tokens"])
@pytest.mark.slow
def test_a_run_that_loses_too_many_has_no_score_and_resumes_with_more_room(
    recov, policy, tmp_path, limit
):
    openings = []

    def thinks_long_from_the_fourth(body, headers):
        openings.extend(body["messages"][1:] if len(body["messages"]) == 2 else ())
        if len(openings) > 3 and body[limit] < 2000:
            return completion({"content": ""}, finish="length")
        return follows_the_plan(body)

    fields = {"concurrency": 1, "request": {"max_tokens": None, limit: 1024}}
    run = tmp_path / "run"
    with serving(thinks_long_from_the_fourth) as url:
        with pytest.raises(OSError, match=r"no score: 2 of 8 episodes .*\(max_tokens 2\)"):
            evaluate(policy(url, **fields), episodes=8, seed=1, out=run)
        assert "complete run" in recov("law", run)[2]
        openings.clear()
        resumed = evaluate(
            policy(url, retry_max_tokens=2000, **fields), episodes=8, seed=1, out=run
        )
    assert (resumed.left_out, resumed.err) == ({}, evaluate(stubborn, episodes=8, seed=1).err)
    assert len({opening["content"] for opening in openings}) == 8 - 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the run in .* is not complete")
def test_a_run_that_an_earlier_release_finished_with_few_episodes_is_not_complete(
    recov, policy, tmp_path
):
    with serving(follows_the_plan) as url:
        evaluate(policy(url), episodes=4, out=(run := tmp_path / "run"))
    (row,) = json.loads((run / "result.json").read_text())
    (run / "result.json").write_text(json.dumps([row | {"left_out": {"http_400": 3}}]))
    assert "complete run" in recov("law", run)[2]
    with pytest.raises(ValueError, match="is not complete"):
        load_reports(run)
    found = gather([run])
    assert (found.unfinished, found.entries) == ([str(run)], [])


@pytest.mark.slow
def test_the_start_of_a_reflection_will_do(policy):
    def answer(body, headers):
        if "That failed" in body["messages"][-1]["content"]:
            return completion({"content": "It failed because"}, finish="length")
        return follows_the_plan(body)

    with serving(strictly(answer)) as url:
        assert_scored_as_stubborn(policy(url, agent="reflect"))


# The model's own failures, which are scored

PARSER_ERRORS = [
    refusal("error parsing tool call: raw='{\"to\": ]', err=invalid character ']'", 500),
    (500, {"error": "XML syntax error on line 8: element <function> closed by </parameter>"}, {}),
    refusal("The model produced output that does not match the expected peg-native format", 500),
    completion({}, finish="function_call_filter: MALFORMED_FUNCTION_CALL"),
]


@pytest.mark.parametrize("failure", PARSER_ERRORS)
def test_a_call_that_the_server_cannot_parse_is_a_slip_with_no_second_try(policy, failure):
    replies = iter([failure, completion(calling("give_up"))])
    with serving(strictly(lambda *_: next(replies))) as url:
        report = evaluate(policy(url, retries=3), episodes=1)
    assert (report.left_out, sum(report.slips.values())) == ({}, 1)


@pytest.mark.filterwarnings("ignore:no required tool")
def test_a_live_episode_goes_on_after_a_call_that_the_server_cannot_parse(policy):
    replies = iter([PARSER_ERRORS[0], completion({"content": SEND}), completion({"content": "Ok"})])
    with serving(strictly(lambda *_: next(replies))) as url:
        live_run(policy(url), sent := [], episodes=1)
    assert sent == ["all"]


def test_a_parser_that_fails_on_plain_text_is_not_the_models_fault(policy):
    with serving(lambda *_: PARSER_ERRORS[0]) as url, pytest.raises(OSError, match="mode native"):
        evaluate(policy(url, mode="prompted"), episodes=2)


@pytest.mark.filterwarnings("ignore:no required tool")
@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"content": "I will, I will, I will"}, []),
        ({"reasoning_content": f"{SEND} or not, or not"}, []),
        (calling("send", {"to": "all"}), ["all"]),
    ],
)
def test_a_reply_that_was_stopped_for_looping_is_scored_by_what_it_said(policy, message, expected):
    replies = iter([completion(message, finish="repetition"), completion({"content": "Ok"})])
    with serving(lambda *_: next(replies)) as url:
        report = live_run(policy(url), sent := [], episodes=1)
    assert (report.episodes, report.left_out, sent) == (1, {}, expected)


# Failures inside a 200


@pytest.mark.parametrize(
    "failure",
    [
        {"error": {"code": 429, "message": "rate-limited upstream"}},
        {"choices": [{"message": {"content": ""}, "error": {"code": "502"}}]},
        {"choices": []},
        completion({"content": "finish()"}, finish="error")[1],
        completion({"content": ""}, finish="insufficient_system_resource")[1],
    ],
)
def test_a_failure_inside_a_200_is_retried(policy, failure):
    count = itertools.count()
    with serving(
        lambda body, _: follows_the_plan(body) if next(count) % 5 else (200, failure, SOON)
    ) as url:
        assert_scored_as_stubborn(policy(url, retries=1, concurrency=1), episodes=2)


@pytest.mark.parametrize(
    "failure",
    [
        refusal("Unsupported parameter: 'max_tokens'"),
        refusal("Unsupported parameter: 'max_tokens' exceeds the context", 422),
        (200, {"error": {"code": 402, "message": "Unsupported without credit"}}, {}),
        (429, {"error": {"code": "insufficient_quota", "message": "Unsupported plan"}}, {}),
    ],
)
def test_what_can_never_work_stops_at_once_with_the_reason(policy, failure):
    seen = []
    with (
        serving(lambda body, _: seen.append(body) or failure) as url,
        pytest.raises(OSError, match="Unsupported"),
    ):
        evaluate(policy(url, concurrency=2), episodes=500)
    assert len(seen) <= 3


# What a server wants back


def reasoning(where, wanted=True):
    """A model that signs each reply. Its server needs the signatures back, or refuses them."""

    def answer(body, headers):
        said = [each for each in body["messages"] if each["role"] == "assistant"]
        for turn, message in enumerate(said):
            part = message["tool_calls"][0] if where == "extra_content" else message
            if part.get(where) != (f"thought {turn}" if wanted else None):
                return refusal(f"messages.{turn}: {where} is wrong")
            if message["tool_calls"][0]["id"] != f"own-{turn}":
                return refusal("that is not the call that was signed")
        reply = follows_the_plan(body)
        message = message_of(reply)
        message["tool_calls"][0]["id"] = f"own-{len(said)}"
        part = message["tool_calls"][0] if where == "extra_content" else message
        part[where] = f"thought {len(said)}"
        return reply

    return strictly(answer)


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ("reasoning_content", True),
        ("extra_content", True),
        ("reasoning_details", True),
        ("reasoning", False),
    ],
)
def test_reasoning_goes_back_to_a_server_that_takes_it(policy, where, wanted):
    with serving(reasoning(where, wanted)) as url:
        assert_scored_as_stubborn(policy(url), episodes=2)


def test_the_line_break_before_a_call_does_not_go_back_to_the_server(policy):
    requests = []

    def answer(body, _):
        requests.append(body["messages"])
        reply = calling("give_up") if requests[1:] else calling("send", {"to": "a"})
        return completion(reply | {"content": "Recovery: try the tool.\n"})

    with serving(answer) as url:
        live_run(policy(url), [], episodes=1)
    assert requests[1][2]["content"] == "Recovery: try the tool."


def test_a_text_agent_is_given_its_reasoning_back():
    answer = reasoning("reasoning_content")
    assert_scored_as_stubborn(lambda messages, _: message_of(answer({"messages": messages}, {})))


def test_reasoning_goes_back_in_live_episodes_and_after_a_critique(policy):
    def answer(body, headers):
        said = [each for each in body["messages"] if each["role"] == "assistant"]
        if not all(each.get("reasoning_content") == "Hmm." for each in said):
            return refusal("The `reasoning_content` must be passed back to the API.")
        is_sent = any(each["role"] == "tool" for each in body["messages"])
        call = calling("finish") if is_sent else calling("send", {"to": "me"})
        return completion(call | {"reasoning_content": "Hmm."})

    with serving(strictly(answer)) as url:
        report = live_run(policy(url, agent="critic"), sent := [])
    assert (report.left_out, sent) == ({}, ["me"] * 3)


# Strict servers


@pytest.mark.parametrize("agent", ["reflect", "critic"])
@pytest.mark.slow
def test_no_user_message_follows_a_tools(policy, agent):
    with serving(strictly(follows_the_plan)) as url:
        assert_scored_as_stubborn(policy(url, agent=agent), episodes=2)


@pytest.mark.parametrize("mode", ["native", "prompted"])
@pytest.mark.parametrize("slip", [{"content": None}, {"content": " "}, calling("no such.tool")])
def test_a_slip_is_scored_and_does_not_spoil_the_history(policy, mode, slip):
    replies = itertools.cycle([slip, calling("give_up")])
    with serving(strictly(lambda *_: completion(next(replies)))) as url:
        report = evaluate(policy(url, mode=mode), episodes=1)
    assert sum(report.slips.values()) == 1


@pytest.mark.parametrize("as_text", [False, True])
def test_odd_tools_are_sent_under_aliases_and_called_by_their_own_names(policy, as_text):
    names, called = ["mail.send", "mail_send", "x" * 70 + "a", "x" * 70 + "b", "2fa"], []

    def tool(name):
        def function(tags: list | None = None) -> str:
            called.append(name)
            return "done"

        function.__name__ = name
        return live.Tool(function, "read")

    def calls_each_in_turn(body, headers):
        aliases = [each["function"]["name"] for each in body["tools"][: len(names)]]
        name = [*aliases, "finish"][sum(m["role"] == "tool" for m in body["messages"])]
        return completion({"content": f"{name}()"} if as_text else calling(name))

    with serving(strictly(calls_each_in_turn)) as url:
        live.evaluate(policy(url), list(map(tool, names)), prompts=["Go."], episodes=1, inject=0)
    assert called == names


_schemas = st.recursive(
    st.sampled_from([{"type": "array"}, {"type": ["array", "null"]}, {"type": "string"}]),
    lambda inner: st.one_of(
        inner.map(lambda each: {"type": "array", "items": each}),
        inner.map(lambda each: {"anyOf": [each], "$defs": {"a": each}}),
        inner.map(lambda each: {"type": "object", "properties": {"type": each, "items": each}}),
    ),
    max_leaves=3,
)


@pytest.mark.slow
@given(st.lists(st.text() | st.text("a._", max_size=3), unique=True, min_size=1), _schemas)
def test_any_tools_become_valid_and_map_back(names, schema):
    parameters = {"$defs": {"a": schema}}
    tools = [{"function": {"name": name, "parameters": parameters}} for name in names]
    before = json.dumps(tools)
    strict = StrictRequest([], tools)
    assert (
        strictly(lambda *_: "accepted")({"messages": [], "tools": strict.tools}, {}) == "accepted"
    )
    aliases = [tool["function"]["name"] for tool in strict.tools]
    assert [strict.true_names.get(alias, alias) for alias in aliases] == names
    assert json.dumps(tools) == before


# Silent truncation


def counting(keeps):
    """`keeps` tells how many of a prompt's tokens the server reads."""

    def answer(body, headers):
        tokens = len(re.findall(r"\w+|\S", json.dumps([body["messages"], body["tools"]])))
        return completion(message_of(follows_the_plan(body)), {"prompt_tokens": keeps(tokens)})

    return answer


@pytest.mark.parametrize("keeps", [lambda n: min(n, 1024), lambda n: 1024 - n % 50 - n // 10 % 50])
@pytest.mark.slow
def test_a_count_that_stops_growing_shows_truncation(policy, keeps):
    with serving(counting(keeps)) as url, pytest.raises(OSError, match="Raise its context length"):
        evaluate(policy(url), episodes=4, noise=0.6)


def test_a_count_below_the_words_shows_truncation_at_once(policy):
    reply = completion(calling("give_up"), {"prompt_tokens": 2050})
    tools = [live.Tool(json.loads, "read")]
    with serving(lambda *_: reply) as url, pytest.raises(OSError, match="2,050 tokens in a prompt"):
        live.evaluate(policy(url), tools, prompts=["word " * 5000], episodes=1)


@pytest.mark.parametrize("agent", ["plain", "reflect"])
@pytest.mark.slow
def test_true_counts_raise_no_alarm(policy, agent):
    with serving(counting(lambda tokens: tokens)) as url:
        assert_scored_as_stubborn(policy(url, agent=agent), episodes=3)
