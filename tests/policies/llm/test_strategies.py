import json

import pytest
from model_server import completion, serving
from support import SET, one_task

from recov_env import evaluate

pytestmark = pytest.mark.filterwarnings("ignore:small sample")


def asked(tmp_path, mode, agent, replies, **fields):
    """The last message of each request, in an episode of one failed call and then giving up."""
    requests, replies = [], iter(replies)

    def answer(body, _):
        requests.append(body["messages"])
        reply = next(replies)
        if mode != "decision" and reply in ("call", "give_up"):
            ref = next(m["content"] for m in body["messages"] if "Start with" in m["content"])
            arguments = {"ref": ref.split('Start with ref "')[1].split('"')[0]}
            reply = json.dumps({"name": reply.replace("call", "set"), "arguments": arguments})
        return completion({"content": reply})

    with serving(answer) as url:
        config = {"backend": "openai", "base_url": url, "model": "m", "mode": mode, "agent": agent}
        (tmp_path / "p.yaml").write_text(json.dumps(config | fields))
        noise = {"rate_limit": 1}
        report = evaluate(tmp_path / "p.yaml", tasks=one_task(SET), noise=noise, episodes=1)
    assert report.outcomes["gave_up"] == 1
    assert report.tokens_per_episode == 12 * len(requests)
    assert next(replies, None) is None
    return requests


MODES = pytest.mark.parametrize("mode", ["decision", "prompted", "native"])


@MODES
def test_a_critic_revises_every_draft(tmp_path, mode):
    replies = ["give_up", "Too early.", "call", "call", "It is limited.", "give_up"]
    requests = asked(tmp_path, mode, "critic", replies)
    assert "give_up" in json.dumps(requests[1]).split("propos")[1]
    assert requests[2][-2] == {"role": "assistant", "content": "Too early."}


@MODES
def test_reflection_follows_only_a_failure(tmp_path, mode):
    requests = asked(tmp_path, mode, "reflect", ["call", "It is limited.", "give_up"])
    assert ["Why did it" in each[-1]["content"] for each in requests] == [False, True, False]


@pytest.mark.parametrize("mode", ["prompted", "native"])
@pytest.mark.parametrize(
    ("agent", "replies"),
    [
        ("reflect", ["call", "It is limited.", "give_up"]),
        ("critic", ["call", "Fine.", "call", "call", "It is limited.", "give_up"]),
    ],
)
def test_a_question_is_a_turn_of_its_own_and_no_part_of_a_tools_answer(
    tmp_path, mode, agent, replies
):
    *_, failure, said, question = asked(tmp_path, mode, agent, replies)[-2]
    assert "Error: " in failure["content"]
    assert "Be brief" not in failure["content"]
    assert (said["role"], question["role"]) == ("assistant", "user")
    assert question["content"].endswith("Be brief.")


@MODES
@pytest.mark.parametrize("retrieval", [None, "lexical"])
def test_paladin_diagnoses_and_is_hinted_only_with_retrieval(tmp_path, mode, retrieval):
    replies = ["call", "Recovery: it is limited.", "give_up"]
    first, second, _ = asked(tmp_path, mode, "paladin", replies, retrieval=retrieval)
    assert "Recovery:" in first[0]["content"]
    assert "Hint" not in first[-1]["content"]
    assert ("Hint: a rate limit" in second[-1]["content"]) == bool(retrieval)
