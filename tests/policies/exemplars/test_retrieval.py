from typing import get_args

import pytest
from retrieval import TEXTS, of_split
from support import ROOT, SET, one_task

from recov_env import evaluate
from recov_env.policies.exemplars.retrieval import FailureClass, Retriever, load_bank

OWN = """
exemplars:
  - class: invalid_invocation
    advice: Stop at once.
    recovery: [give_up]
    failures: [HTTP 503 Service Unavailable, Zählerstand überschritten]
"""


def test_the_bank_covers_the_seven_classes_and_none_of_what_it_is_scored_on():
    bank = load_bank()
    failures = {failure.lower() for exemplar in bank for failure in exemplar.failures}
    assert len(failures) >= 55
    assert {exemplar.failure_class for exemplar in bank} == set(get_args(FailureClass))
    reworded = [text for texts in TEXTS["reworded"].values() for text in texts]
    scored = [*reworded, *(text for text, _ in of_split("test"))]
    assert not failures & {text.lower() for text in scored}


@pytest.mark.parametrize(
    "method", ["lexical", pytest.param("embeddings", marks=pytest.mark.downloads)]
)
def test_it_finds_most_faults_and_abstains_when_nothing_is_near(method):
    retriever = Retriever(load_bank(), method)
    found = [getattr(retriever.find(text), "fault", None) == f for text, f in of_split("train")]
    assert sum(found) >= 0.85 * len(found)
    assert retriever.find("Grease the tin.") is retriever.find("plum " * 10**6) is None


@pytest.mark.downloads
def test_embeddings_see_past_the_words():
    assert Retriever(load_bank(), "embeddings").find("server not responding").fault == "timeout"


def test_a_users_exemplars_come_first_and_are_followed(tmp_path):
    (tmp_path / "mine.yaml").write_text(OWN, "utf-8")
    retriever = Retriever(load_bank(tmp_path / "mine.yaml"), "lexical")
    assert retriever.advise("Fehler: Zählerstand überschritten") == "Stop at once."

    (tmp_path / "policy.yaml").write_text("agent: exemplar\nbank: mine.yaml")
    noise = {"outage": 1, "outage_waits": [1, 0, 0, 0, 0]}
    arguments = {"tasks": one_task(SET), "noise": noise, "split": "train", "episodes": 100}
    assert evaluate(tmp_path / "policy.yaml", **arguments).rr < evaluate("exemplar", **arguments).rr


def test_a_bad_bank_names_the_cause(tmp_path):
    (tmp_path / "mine.yaml").write_text(OWN.replace("give_up", "pray"), "utf-8")
    with pytest.raises(ValueError, match=r"exemplars\[0\].recovery\[0\]: must be 'call'"):
        load_bank(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    "policy",
    ["exemplar", pytest.param(ROOT / "policies/exemplar.yaml", marks=pytest.mark.downloads)],
)
def test_following_exemplars_beats_backing_off(policy):
    arguments = {"tasks": "workflows", "split": "train", "episodes": 200}
    report = evaluate(policy, **arguments)
    assert report.err < evaluate("backoff", **arguments).err / 2
    assert report.outcomes["duplicate_write"] == sum(report.slips.values()) == 0
